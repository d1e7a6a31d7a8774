// The checks of a list of ranks that is to become a communicator.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/error.hpp"

namespace tutti::core {

inline void require_rank_below(int size, int rank) {
  if (rank < 0 || rank >= size)
    fail(TUTTI_INVALID_ARGUMENT, "rank {} does not exist; it must be 0 to {}", rank, size - 1);
}

// The new number of `own`, which is one of `size` ranks.
inline int position_in(std::span<const int> ranks, int own, int size) {
  std::vector<bool> listed(size);
  for (const int rank : ranks) {
    require_rank_below(size, rank);
    if (listed[rank]) fail(TUTTI_INVALID_ARGUMENT, "rank {} is listed twice; list each member once", rank);
    listed[rank] = true;
  }
  if (!listed[own])
    throw Error(TUTTI_CAUSE_NOT_A_MEMBER,
                fmt::format("rank {} is not in the list; only the members make this call", own));
  return static_cast<int>(std::ranges::find(ranks, own) - ranks.begin());
}

}  // namespace tutti::core
