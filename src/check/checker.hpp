// Proves the steps of one round, for all ranks together.
//
// Flags have one writer and only grow, and messages match in order. So every interleaving orders the steps
// in the same way: by each rank's own order, from posts to the waits that they satisfy, and from the start
// of a send to the await of its receive. If that order covers every pair of conflicting accesses, all
// interleavings compute the same, and one symbolic run shows what.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "check/refutation.hpp"
#include "plan/topology.hpp"

namespace tutti::core {

// An exact reduction gives the same result on all ranks even if they combine its operands in different
// orders.
enum class Exactness : std::uint8_t { rounded, exact };

// `plans` and `in_place` are indexed by rank. A rank whose input and output share memory runs its entry of
// `in_place`, which may be `plans` again, or empty if none may. The proof covers both laps and any mixture
// of the two kinds of rank.
std::optional<Refutation> refute(std::span<const Plan> plans, const Topology& topology,
                                 std::span<const Plan> in_place, Exactness exactness = Exactness::rounded);

}  // namespace tutti::core
