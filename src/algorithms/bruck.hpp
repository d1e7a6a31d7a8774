// Non-uniform Bruck: log2(size) phases for any size. A share moves forward by the binary digits of its
// distance to its owner, lowest first, which for an all-to-all is Bruck's original algorithm.
#pragma once

#include <algorithm>

#include "algorithms/team.hpp"

namespace tutti::core {

inline void bruck_reduce_scatter(Team& team) {
  for (int distance = 1; distance < team.size(); distance *= 2) {
    for (const int member : team.members())
      for (int ahead = 0; ahead + distance < team.size(); ahead += 2 * distance)
        team.add(member, member - distance, member + ahead);
    team.next_phase();
  }
}

inline void bruck_all_gather(Team& team) {
  for (int distance = 1; distance < team.size(); distance *= 2) {
    for (const int member : team.members())
      for (int back = 0; back < std::min(distance, team.size() - distance); ++back)
        team.copy(member + distance, member, member - back);
    team.next_phase();
  }
}

}  // namespace tutti::core
