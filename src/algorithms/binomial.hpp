// A binomial tree for each part, rooted at its owner. Aligned runs of 1, 2, 4... members merge, which is
// the fixed order itself, so it is kept for every size and every owner in log2(size) phases.
#pragma once

#include <algorithm>

#include "algorithms/team.hpp"

namespace tutti::core {

// The member of a run that holds the run's share of `part`: the one whose low bits are most like it.
inline int holder_in(int first, int width, int part, int size) {
  for (int bit = width / 2; bit > 0; bit /= 2)
    if ((part & bit) != 0 && first + bit < size) first += bit;
  return first;
}

// Two runs of `width` merge. `visit` gets the parent, the child, their parts, and the child's run.
template <class Visit>
void merge_runs(const Team& team, int width, Visit visit) {
  const int first = team.self() - team.self() % (2 * width);
  const Members right_run{first + width, std::min(width, team.size() - first - width)};
  const auto parts_from = [&](int part) {
    return Members{part, multiples_below(team.size() - part, 2 * width), 2 * width};
  };
  // A member of a run that is cut short stands in for those that are missing.
  const bool stands_in = team.self() >= right_run.first && right_run.count < width;
  const int lowest = stands_in ? 0 : team.self() % width;
  for (int low = lowest; right_run.count > 0 && low < (stands_in ? width : lowest + 1); ++low) {
    const int right = holder_in(right_run.first, width, low, team.size());
    visit(first + low, right, parts_from(low), right_run);
    visit(right, first + low, parts_from(low + width), Members{first, width});
  }
}

inline void binomial_reduce_scatter(Team& team, int phase) {
  merge_runs(team, 1 << phase,
             [&](int parent, int child, Members parts, Members run) { team.add(parent, child, parts, run); });
}

inline void binomial_all_gather(Team& team, int phase) {
  merge_runs(team, 1 << (phase_for_each_bit(team.size()) - 1 - phase),
             [&](int parent, int child, Members parts, Members /*run*/) { team.copy(child, parent, parts); });
}

inline constexpr Pattern kBinomialReduceScatter{binomial_reduce_scatter, phase_for_each_bit, for_any_size};
inline constexpr Pattern kBinomialAllGather{binomial_all_gather, phase_for_each_bit};

}  // namespace tutti::core
