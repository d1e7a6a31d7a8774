#pragma once

#include "plan/geometry.hpp"
#include "plan/traffic.hpp"
#include "select/machine_model.hpp"

namespace tutti::core {

// The expected time of a call. It serves to rank plans; the absolute figure is rough.
double estimate_nanoseconds(const Outline& outline, const Traffic& traffic, const Geometry& geometry,
                            const Topology& topology, tutti_type type, Distance distance = Distance::far);

}  // namespace tutti::core
