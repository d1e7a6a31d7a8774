// Each member hears only from the one before it, for size - 1 phases. A lone part travels down a chain.
#pragma once

#include "algorithms/team.hpp"

namespace tutti::core {

inline void ring_reduce_scatter(Team& team) {
  for (int step = 1; step < team.size(); ++step) {
    for (const int member : team.members()) team.add(member, member - 1, member - step - 1);
    team.next_phase();
  }
}

inline void ring_all_gather(Team& team) {
  for (int step = 1; step < team.size(); ++step) {
    for (const int member : team.members()) team.copy(member, member - 1, member - step);
    team.next_phase();
  }
}

}  // namespace tutti::core
