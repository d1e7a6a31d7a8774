// Two binary trees, after Sanders, Speck and Träff, one for the even parts and one for the odd. Nodes are
// numbered from 1 in order, so leaves are odd, and shifting the second tree by one member makes the inner
// members of each tree leaves of the other.
#pragma once

#include <bit>

#include "algorithms/team.hpp"

namespace tutti::core {

// One phase. `visit` gets each parent whose subtree reaches `reach` nodes either way, its children, and a
// part.
template <class Visit>
void at_height(Team& team, int reach, Visit visit) {
  for (int node = reach; node <= team.size(); node += 2 * reach) {
    int right = reach / 2;
    while (node + right > team.size()) right /= 2;
    for (const int part : team.members()) {
      const int parent = node - 1 + part % 2;
      std::vector children{parent - reach / 2};
      if (right > 0) children.push_back(parent + right);
      visit(parent, children, part);
    }
  }
  team.next_phase();
}

inline void double_tree_all_reduce(Team& team) {
  const int root = static_cast<int>(std::bit_floor(static_cast<unsigned>(team.size())));
  for (int reach = 2; reach <= root; reach *= 2)
    at_height(team, reach,
              [&](int parent, const auto& children, int part) { team.add(parent, children, part); });
  for (int reach = root; reach >= 2; reach /= 2)
    at_height(team, reach, [&](int parent, const auto& children, int part) {
      for (const int child : children) team.copy(child, parent, part);
    });
}

}  // namespace tutti::core
