// The non-uniform hierarchical ring: log2(size) phases and no extra bytes for any size, with the largest
// transfers between the nearest members.
#pragma once

#include "algorithms/bruck.hpp"

namespace tutti::core {

inline void nhr_reduce_scatter(Team& team, int phase) { move_by_digits(team, phase, -1); }

inline void nhr_all_gather(Team& team, int phase) {
  const int distance = 1 << (phase_for_each_bit(team.size()) - 1 - phase);
  const int parts = multiples_below(team.size() - distance, 2 * distance);
  for (const int to : {team.self(), team.self() + distance})
    team.copy(to, to - distance, {to - distance, parts, -2 * distance});
}

inline constexpr Pattern kNhrReduceScatter{nhr_reduce_scatter, phase_for_each_bit};
inline constexpr Pattern kNhrAllGather{nhr_all_gather, phase_for_each_bit};

}  // namespace tutti::core
