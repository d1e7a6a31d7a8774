// Two binary trees, after Sanders, Speck and Träff, one for the even parts and one for the odd. Nodes are
// numbered from 1 in order, so leaves are odd, and shifting the second tree by one member makes the inner
// members of each tree leaves of the other.
#pragma once

#include <algorithm>

#include "algorithms/team.hpp"

namespace tutti::core {

inline int height_of_trees(int size) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(size))) - 1;
}

// `visit` gets the parent whose subtree reaches `reach` nodes either way, a child, their parts, and the
// child's subtree.
template <class Visit>
void at_height(const Team& team, int reach, Visit visit) {
  for (const int shift : {0, 1}) {
    const int own = team.wrap(team.self() - shift) + 1;
    const int node = own - own % (2 * reach) + reach;
    if (node > team.size()) continue;
    const int parent = node - 1 + shift;
    const Members parts{shift, multiples_below(team.size() - shift, 2), 2};
    int right = reach / 2;
    while (node + right > team.size()) right /= 2;
    visit(parent, parent - reach / 2, parts, Members{parent - reach + 1, reach - 1});
    if (right > 0)
      visit(parent, parent + right, parts, Members{parent + 1, std::min(reach - 1, team.size() - node)});
  }
}

inline void double_tree_up(Team& team, int phase) {
  at_height(team, 2 << phase, [&](int parent, int child, Members parts, Members below) {
    team.add(parent, child, parts, below);
  });
}

inline void double_tree_down(Team& team, int phase) {
  at_height(
      team, 1 << (height_of_trees(team.size()) - phase),
      [&](int parent, int child, Members parts, Members /*below*/) { team.copy(child, parent, parts); });
}

inline constexpr Pattern kDoubleTreeUp{double_tree_up, height_of_trees, [](int size) { return size <= 3; },
                                       1};
inline constexpr Pattern kDoubleTreeDown{double_tree_down, height_of_trees, for_any_size, 1};

}  // namespace tutti::core
