// A binomial tree for each part, rooted at its owner. Aligned runs of 1, 2, 4... members merge, which is
// the fixed order itself, so it is kept for every size and every owner in log2(size) phases.
#pragma once

#include <bit>

#include "algorithms/team.hpp"

namespace tutti::core {

// The member of a run that holds the run's share of `part`: the one whose low bits are most like it.
inline int holder_in(int first, int width, int part, int size) {
  for (int bit = width / 2; bit > 0; bit /= 2)
    if ((part & bit) != 0 && first + bit < size) first += bit;
  return first;
}

// One phase. `visit` gets the parent, the child and the part, for every two runs that merge.
template <class Visit>
void merge_runs(Team& team, int width, Visit visit) {
  for (int first = 0; first + width < team.size(); first += 2 * width) {
    for (const int part : team.members()) {
      const int left = holder_in(first, width, part, team.size());
      const int right = holder_in(first + width, width, part, team.size());
      (part & width) == 0 ? visit(left, right, part) : visit(right, left, part);
    }
  }
  team.next_phase();
}

inline void binomial_reduce_scatter(Team& team) {
  for (int width = 1; width < team.size(); width *= 2)
    merge_runs(team, width, [&](int parent, int child, int part) { team.add(parent, child, part); });
}

inline void binomial_all_gather(Team& team) {
  for (int width = static_cast<int>(std::bit_floor(team.size() - 1U)); width > 0; width /= 2)
    merge_runs(team, width, [&](int parent, int child, int part) { team.copy(child, parent, part); });
}

}  // namespace tutti::core
