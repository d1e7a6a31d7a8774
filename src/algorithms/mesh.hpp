// Every member deals directly with every other, in one phase. It keeps the fixed order.
#pragma once

#include "algorithms/team.hpp"

namespace tutti::core {

inline void mesh_reduce_scatter(Team& team) {
  for (const int owner : team.members()) team.add(owner, team.members(), owner);
  team.next_phase();
}

inline void mesh_all_gather(Team& team) {
  for (const int member : team.members())
    for (const int owner : team.members()) team.copy(member, owner, owner);
  team.next_phase();
}

// Unsliced, everyone sums everything in one shot.
inline void mesh_all_reduce(Team& team) {
  if (!team.is_unsliced()) {
    mesh_reduce_scatter(team);
    return mesh_all_gather(team);
  }
  for (const int member : team.members()) team.add(member, team.members(), 0);
  team.next_phase();
}

}  // namespace tutti::core
