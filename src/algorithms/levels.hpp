// The groups that the levels of an algorithm work in, and who holds a bundle in each.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "plan/cluster.hpp"

namespace tutti::core {

inline constexpr int kMaxLevels = 3;

// A position in a group, as a fraction, so that it has a meaning in groups of any size.
struct Fraction {
  int index = 0;
  int of = 1;

  bool operator<(const Fraction& other) const {
    return std::pair(index, of) < std::pair(other.index, other.of);
  }
  int in(const std::vector<int>& group) const { return index * static_cast<int>(group.size()) / of; }
};

// Leads to one rank from any group: the position to take at each level, lowest first.
using Path = std::array<Fraction, kMaxLevels>;

class Levels {
 public:
  // One level is all ranks. Two are the hosts and the cluster. Three are the hosts, the pods and the cluster.
  // Levels above the lowest that holds all ranks in one group are left out.
  Levels(const Cluster& cluster, int count);

  int count() const { return static_cast<int>(levels_.size()); }
  // Groups of ranks at level 0, and above that, groups of the groups below.
  const Groups& groups(int level) const { return levels_[level]; }
  // Every group has one member.
  bool is_trivial(int level) const;

  Path path_to(int rank) const;
  // The rank that stands for `member` of a group at `level`.
  int follow(const Path& path, int level, int member) const;
  // Into how many slices every group of the level divides evenly, if that is not too many.
  int slices(int level) const;

 private:
  std::vector<Groups> levels_;
};

}  // namespace tutti::core
