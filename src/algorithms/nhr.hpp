// The non-uniform hierarchical ring: log2(size) phases and no extra bytes for any size, with the largest
// transfers between the nearest members.
#pragma once

#include <bit>

#include "algorithms/team.hpp"

namespace tutti::core {

inline void nhr_reduce_scatter(Team& team) {
  for (int distance = 1; distance < team.size(); distance *= 2) {
    for (const int member : team.members())
      for (int back = 0; back + distance < team.size(); back += 2 * distance)
        team.add(member, member + distance, member - back);
    team.next_phase();
  }
}

inline void nhr_all_gather(Team& team) {
  for (int distance = static_cast<int>(std::bit_floor(team.size() - 1U)); distance > 0; distance /= 2) {
    for (const int member : team.members())
      for (int back = 0; back + distance < team.size(); back += 2 * distance)
        team.copy(member + distance, member, member - back);
    team.next_phase();
  }
}

}  // namespace tutti::core
