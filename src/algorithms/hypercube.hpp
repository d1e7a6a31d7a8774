// Recursive halving and doubling, after Rabenseifner. The corners of the cube are a power of two of the
// members; each surplus member first folds into its left neighbour. Nearest corners pair up first, so the
// fixed order is kept if the size is the difference of two powers of two: 1 to 4, 6 to 8, 12, 14 to 16, 24...
#pragma once

#include <bit>

#include "algorithms/team.hpp"

namespace tutti::core {

struct Cube {
  explicit Cube(const Team& team)
      : corners(static_cast<int>(std::bit_floor(static_cast<unsigned>(team.size())))),
        surplus(team.size() - corners) {}

  int member_at(int corner) const { return corner < surplus ? 2 * corner : corner + surplus; }
  int corner_of(int member) const { return member < 2 * surplus ? member / 2 : member - surplus; }

  int corners;
  int surplus;
};

// One phase. `visit` gets each corner that keeps a part across `bit`, the opposite corner, and the part.
template <class Visit>
void across(Team& team, int bit, Visit visit) {
  const Cube cube(team);
  for (const int part : team.members())
    for (int corner = cube.corner_of(part) % (2 * bit); corner < cube.corners; corner += 2 * bit)
      visit(cube.member_at(corner), cube.member_at(corner ^ bit), part);
  team.next_phase();
}

inline void fold(Team& team) {
  for (int pair = 0; pair < Cube(team).surplus; ++pair)
    for (const int part : team.members()) team.add(2 * pair, 2 * pair + 1, part);
  team.next_phase();
}

inline void unfold(Team& team) {
  for (int pair = 0; pair < Cube(team).surplus; ++pair)
    for (const int part : team.members()) team.copy(2 * pair + 1, 2 * pair, part);
  team.next_phase();
}

inline void fold_and_halve(Team& team) {
  fold(team);
  for (int bit = 1; bit < Cube(team).corners; bit *= 2)
    across(team, bit, [&](int keeper, int opposite, int part) { team.add(keeper, opposite, part); });
}

inline void double_and_unfold(Team& team) {
  for (int bit = Cube(team).corners / 2; bit > 0; bit /= 2)
    across(team, bit, [&](int keeper, int opposite, int part) { team.copy(opposite, keeper, part); });
  unfold(team);
}

inline void halving_reduce_scatter(Team& team) {
  fold_and_halve(team);
  for (int pair = 0; pair < Cube(team).surplus; ++pair) team.add(2 * pair + 1, 2 * pair, 2 * pair + 1);
  team.next_phase();
}

inline void doubling_all_gather(Team& team) {
  for (int pair = 0; pair < Cube(team).surplus; ++pair) team.copy(2 * pair, 2 * pair + 1, 2 * pair + 1);
  team.next_phase();
  double_and_unfold(team);
}

inline void halving_doubling_all_reduce(Team& team) {
  fold_and_halve(team);
  double_and_unfold(team);
}

// Opposite corners swap the whole unsliced sum.
inline void doubling_all_reduce(Team& team) {
  const Cube cube(team);
  fold(team);
  for (int bit = 1; bit < cube.corners; bit *= 2) {
    for (int corner = 0; corner < cube.corners; ++corner)
      team.add(cube.member_at(corner), cube.member_at(corner ^ bit), 0);
    team.next_phase();
  }
  unfold(team);
}

}  // namespace tutti::core
