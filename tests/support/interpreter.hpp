// Judges plans by running them on concrete data in a random interleaving. It shares no logic with the
// checker, and states the collectives' results for itself.
#pragma once

#include <cstdint>
#include <span>

#include "plan/plan.hpp"
#include "plan/topology.hpp"

namespace tutti::test {

// Makes calls back to back until the pool has gone round twice. Between its calls a rank scribbles over
// its buffers, as a program may. The seed also decides whether the network buffers, and which ranks work in
// place, running their entry of `in_place`; none does if that is empty.
bool runs_correctly(std::span<const core::Plan> plans, const core::Topology& topology,
                    std::span<const core::Plan> in_place, std::uint64_t seed);

}  // namespace tutti::test
