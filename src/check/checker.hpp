// Proves the steps of one round, for all ranks together.
//
// Flags have one writer and only grow, so every interleaving orders the steps in the same way: by each
// rank's own order and from posts to the waits that they satisfy. If that order covers every pair of
// conflicting accesses, all interleavings compute the same, and one symbolic run shows what.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "plan/plan.hpp"

namespace tutti::core {

enum class Property : std::uint8_t { bounds, deadlock, race, result, order, rounding, contract };

std::string_view name_of(Property property);

struct Refutation {
  Property property;
  std::string explanation;
};

// `plans` is indexed by rank. The proof covers both laps, separate buffers and, if `in_place`, shared ones.
std::optional<Refutation> refute(std::span<const Plan> plans, bool in_place);

}  // namespace tutti::core
