// Recursive halving and doubling, after Rabenseifner. The corners of the cube are a power of two of the
// members; each surplus member first folds into its left neighbour. Nearest corners pair up first, so the
// fixed order is kept if the size is the difference of two powers of two: 1 to 4, 6 to 8, 12, 14 to 16, 24...
#pragma once

#include <optional>

#include "algorithms/team.hpp"

namespace tutti::core {

struct Cube {
  explicit Cube(int size)
      : corners(static_cast<int>(std::bit_floor(static_cast<unsigned>(size)))), surplus(size - corners) {}

  int member_at(int corner) const { return corner < surplus ? 2 * corner : corner + surplus; }
  int corner_of(int member) const { return member < 2 * surplus ? member / 2 : member - surplus; }
  // The members of the `count` corners that `corner` is aligned with.
  Members face_of(int corner, int count) const {
    const int first = corner - corner % count;
    return {member_at(first), member_at(first + count) - member_at(first)};
  }

  int corners;
  int surplus;
  int dimensions = std::countr_zero(static_cast<unsigned>(corners));
  // The phases that folding takes, and unfolding.
  int folds = surplus > 0 ? 1 : 0;
};

// `visit` gets each corner that keeps parts across `bit`, the opposite one, the parts, and the opposite face.
template <class Visit>
void across(const Team& team, int bit, Visit visit) {
  const Cube cube(team.size());
  for (const int corner : {cube.corner_of(team.self()), cube.corner_of(team.self()) ^ bit}) {
    const int first = corner % (2 * bit);
    const int pairs = multiples_below(cube.surplus - first, 2 * bit);
    for (const Members parts :
         {Members{2 * first, pairs, 4 * bit}, Members{2 * first + 1, pairs, 4 * bit},
          Members{first + pairs * 2 * bit + cube.surplus, cube.corners / (2 * bit) - pairs, 2 * bit}})
      visit(cube.member_at(corner), cube.member_at(corner ^ bit), parts, cube.face_of(corner ^ bit, bit));
  }
}

// The surplus member of this one's pair, or none.
inline std::optional<int> surplus_beside(const Team& team) {
  return team.self() < 2 * Cube(team.size()).surplus ? std::optional(team.self() | 1) : std::nullopt;
}

inline void fold(Team& team) {
  if (const auto surplus = surplus_beside(team)) team.add(*surplus - 1, *surplus, team.all());
}

inline void unfold(Team& team, int /*phase*/ = 0) {
  if (const auto surplus = surplus_beside(team)) team.copy(*surplus, *surplus - 1, team.all());
}

inline void fold_and_halve(Team& team, int phase) {
  const Cube cube(team.size());
  if (phase < cube.folds) return fold(team);
  across(team, 1 << (phase - cube.folds), [&](int keeper, int opposite, Members parts, Members face) {
    team.add(keeper, opposite, parts, face);
  });
}

inline void double_and_unfold(Team& team, int phase) {
  const Cube cube(team.size());
  if (phase == cube.dimensions) return unfold(team);
  across(team, cube.corners >> (phase + 1), [&](int keeper, int opposite, Members parts, Members /*face*/) {
    team.copy(opposite, keeper, parts);
  });
}

inline int phases_with_one_fold(int size) { return Cube(size).dimensions + Cube(size).folds; }
inline int phases_with_two_folds(int size) { return phases_with_one_fold(size) + Cube(size).folds; }

inline void halving_reduce_scatter(Team& team, int phase) {
  if (phase < phases_with_one_fold(team.size())) return fold_and_halve(team, phase);
  if (const auto surplus = surplus_beside(team)) team.add(*surplus, *surplus - 1, {*surplus}, team.all());
}

inline void doubling_all_gather(Team& team, int phase) {
  const Cube cube(team.size());
  if (phase >= cube.folds && phase < cube.folds + cube.dimensions)
    return double_and_unfold(team, phase - cube.folds);
  const auto surplus = surplus_beside(team);
  if (surplus && phase == 0) team.copy(*surplus - 1, *surplus, {*surplus});
  if (surplus && phase > 0) team.copy(*surplus, *surplus - 1, {*surplus + 1, team.size() - 1});
}

// Opposite corners swap the whole unsliced sum.
inline void fold_and_double(Team& team, int phase) {
  const Cube cube(team.size());
  if (phase < cube.folds) return fold(team);
  const int bit = 1 << (phase - cube.folds);
  for (const int corner : {cube.corner_of(team.self()), cube.corner_of(team.self()) ^ bit})
    team.add(cube.member_at(corner), cube.member_at(corner ^ bit), {0}, cube.face_of(corner ^ bit, bit));
}

inline bool is_difference_of_powers(int size) {
  const auto bits = static_cast<unsigned>(size);
  return std::has_single_bit((bits >> std::countr_zero(bits)) + 1);
}

inline constexpr Pattern kHalvingReduceScatter{.run = halving_reduce_scatter,
                                               .phases = phases_with_two_folds,
                                               .keeps_order = is_difference_of_powers,
                                               .load = 4};
inline constexpr Pattern kDoublingAllGather{doubling_all_gather, phases_with_two_folds};
inline constexpr Pattern kFoldAndHalve{fold_and_halve, phases_with_one_fold, is_difference_of_powers};
inline constexpr Pattern kDoubleAndUnfold{double_and_unfold, phases_with_one_fold};
inline constexpr Pattern kFoldAndDouble{.run = fold_and_double,
                                        .phases = phases_with_one_fold,
                                        .keeps_order = is_difference_of_powers,
                                        .sums_everywhere = true};
inline constexpr Pattern kUnfold{unfold, [](int size) { return Cube(size).folds; }, for_any_size, 1};

}  // namespace tutti::core
