#pragma once

#include <optional>

#include "check/checker.hpp"

namespace tutti::core {

// What can be judged from one rank's steps alone: their bounds, and their use of the staging contract.
std::optional<Refutation> refute_alone(const Plan& plan, const Outline& outline, const Topology& topology,
                                       int rank);

// "step 3 of rank 1 (post stage 2)"
std::string name_step(const Plan& plan, int rank, std::size_t index, int lap);

// How many blocks `rank` has in a buffer or in its slot.
inline int blocks_in(const Outline& outline, Space space, int rank) {
  if (space == Space::cell) return outline.cells;
  if (space != Space::in && space != Space::out) return 0;
  const Meaning& meaning = meaning_of(outline.collective);
  const Side side = space == Space::in ? meaning.in : meaning.out;
  return side.exists_on(rank, outline.root) ? side.blocks(outline.ranks, outline.slices) : 0;
}

}  // namespace tutti::core
