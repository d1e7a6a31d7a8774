// Every member deals directly with every other, in one phase. It keeps the fixed order.
#pragma once

#include "algorithms/team.hpp"

namespace tutti::core {

template <class Visit>
void with_every_member(Team& team, Visit visit) {
  for (int other = 0; other < team.size(); ++other) visit(team.self(), other);
  for (int other = 0; other < team.size(); ++other) visit(other, team.self());
}

inline void mesh_reduce_scatter(Team& team, int /*phase*/) {
  with_every_member(team, [&](int to, int from) { team.add(to, from, {to}); });
}

inline void mesh_all_gather(Team& team, int /*phase*/) {
  with_every_member(team, [&](int to, int from) { team.copy(to, from, {from}); });
}

// Unsliced, everyone sums everything.
inline void one_shot(Team& team, int /*phase*/) {
  with_every_member(team, [&](int to, int from) { team.add(to, from, {0}); });
}

inline constexpr Pattern kMeshReduceScatter{mesh_reduce_scatter, one_phase, for_any_size, Pattern::kAnySize};
inline constexpr Pattern kMeshAllGather{mesh_all_gather, one_phase, for_any_size, Pattern::kAnySize};
inline constexpr Pattern kOneShot{one_shot, one_phase, for_any_size, Pattern::kAnySize, true};

}  // namespace tutti::core
