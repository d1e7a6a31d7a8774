// Each member hears only from the one before it, for size - 1 phases. A lone part travels down a chain.
#pragma once

#include "algorithms/team.hpp"

namespace tutti::core {

inline void ring_reduce_scatter(Team& team, int phase) {
  const int step = phase + 1;
  for (const int to : {team.self(), team.self() + 1})
    team.add(to, to - 1, {to - step - 1}, {to - step, step});
}

inline void ring_all_gather(Team& team, int phase) {
  for (const int to : {team.self(), team.self() + 1}) team.copy(to, to - 1, {to - phase - 1});
}

inline constexpr Pattern kRingReduceScatter{ring_reduce_scatter, phase_for_each_peer};
inline constexpr Pattern kRingAllGather{ring_all_gather, phase_for_each_peer};

}  // namespace tutti::core
