// Judges plans by running them on concrete data in a random interleaving. It shares no logic with the
// checker, and states the collectives' results for itself.
#pragma once

#include <cstdint>
#include <span>

#include "plan/plan.hpp"

namespace tutti::test {

// Makes calls back to back until the pool has gone round twice. Between its calls a rank scribbles over
// its buffers, as a program may.
bool runs_correctly(std::span<const core::Plan> plans, bool in_place, std::uint64_t seed);

}  // namespace tutti::test
