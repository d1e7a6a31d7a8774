// The lengths of one call's blocks on all ranks, for those who look at a plan and do not run it.
#pragma once

#include <algorithm>
#include <vector>

#include "plan/geometry.hpp"

namespace tutti::core {

struct CallSizes {
  bool is_uneven() const { return !uneven.empty(); }
  std::size_t longest() const { return is_uneven() ? std::ranges::max(uneven) : bytes; }

  // Of a block or a slice of `in` or `out`.
  std::size_t length(Place place, const Outline& outline, const Geometry& geometry) const;
  // What a step reads, or sends, of each operand in that round.
  std::size_t moved(const Step& step, const Outline& outline, const Geometry& geometry,
                    std::size_t round) const;

  // Of a block.
  std::size_t bytes = 0;
  // In its place: one entry for each rank's block, or for an all-to-all, a row for each sender.
  std::vector<std::size_t> uneven{};
  // How many times larger a partial sum is.
  int widening = 1;
};

}  // namespace tutti::core
