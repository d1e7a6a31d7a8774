// The mesh spread over size - 1 phases, so that each member has one flow in and one out at a time.
#pragma once

#include "algorithms/team.hpp"

namespace tutti::core {

inline void pairwise_reduce_scatter(Team& team) {
  for (int distance = 1; distance < team.size(); ++distance) {
    for (const int member : team.members()) team.add(member, member - distance, member);
    team.next_phase();
  }
}

inline void pairwise_all_gather(Team& team) {
  for (int distance = 1; distance < team.size(); ++distance) {
    for (const int member : team.members()) team.copy(member, member - distance, member - distance);
    team.next_phase();
  }
}

}  // namespace tutti::core
