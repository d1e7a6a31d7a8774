// Non-uniform Bruck: log2(size) phases for any size. A share moves forward by the binary digits of its
// distance to its owner, lowest first, which for an all-to-all is Bruck's original algorithm.
#pragma once

#include <algorithm>

#include "algorithms/team.hpp"

namespace tutti::core {

// `way` is 1 if shares move forward, and -1 if they move back.
inline void move_by_digits(Team& team, int phase, int way) {
  const int distance = 1 << phase;
  const int parts = multiples_below(team.size() - distance, 2 * distance);
  const int furthest = (parts - 1) * 2 * distance;
  for (const int to : {team.self(), team.self() + way * distance}) {
    const int from = to - way * distance;
    const auto nearest = [&](int count) { return Members{way > 0 ? from - count + 1 : from, count}; };
    team.add(to, from, {to, parts - 1, way * 2 * distance}, nearest(distance));
    // Members further back reach the last part the other way round.
    team.add(to, from, {to + way * furthest}, nearest(std::min(distance, team.size() - distance - furthest)));
  }
}

inline void bruck_reduce_scatter(Team& team, int phase) { move_by_digits(team, phase, 1); }

inline void bruck_all_gather(Team& team, int phase) {
  const int distance = 1 << phase;
  for (const int to : {team.self(), team.self() + distance})
    team.copy(to, to - distance, {to - distance, std::min(distance, team.size() - distance), -1});
}

inline constexpr Pattern kBruckReduceScatter{bruck_reduce_scatter, phase_for_each_bit};
inline constexpr Pattern kBruckAllGather{bruck_all_gather, phase_for_each_bit};

}  // namespace tutti::core
