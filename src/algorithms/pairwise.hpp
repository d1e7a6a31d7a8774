// The mesh spread over size - 1 phases, so that each member has one flow in and one out at a time.
#pragma once

#include "algorithms/team.hpp"

namespace tutti::core {

inline void pairwise_reduce_scatter(Team& team, int phase) {
  const int distance = phase + 1;
  for (const int to : {team.self(), team.self() + distance}) team.add(to, to - distance, {to});
}

inline void pairwise_all_gather(Team& team, int phase) {
  const int distance = phase + 1;
  for (const int to : {team.self(), team.self() + distance}) team.copy(to, to - distance, {to - distance});
}

inline constexpr Pattern kPairwiseReduceScatter{
    .run = pairwise_reduce_scatter, .phases = phase_for_each_peer, .direct_up_to = Pattern::kAnySize};
inline constexpr Pattern kPairwiseAllGather{
    .run = pairwise_all_gather, .phases = phase_for_each_peer, .direct_up_to = Pattern::kAnySize};

}  // namespace tutti::core
