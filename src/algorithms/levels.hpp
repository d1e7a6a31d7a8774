// The groups that the levels of an algorithm work in. The ranks are lined up so that every group is a run of
// positions.
#pragma once

#include <cstdint>
#include <vector>

#include "plan/cluster.hpp"

namespace tutti::core {

// How many TUTTI_ALGO can name. The domains of a host add levels of their own.
inline constexpr int kMaxLevels = 3;

enum class Grouping : std::uint8_t {
  // A host is one group.
  hosts,
  // Each cache, node and socket is cut into the fewest runs that the fixed order sums by themselves.
  ordered_domains,
  whole_domains,
};

struct Level {
  // Whether the fixed order sums its groups' members: in one step, in several, or not as such.
  enum class Order : std::uint8_t { one_step, several_steps, lost };

  int groups() const { return static_cast<int>(first_member.size()) - 1; }

  // Members are the groups of the level below, or ranks. Both lists end with one more entry.
  std::vector<int> first_member;
  std::vector<int> first_position;
  // Which of an algorithm's families works here.
  int named = 0;
  // The different sizes of its groups, ascending.
  std::vector<int> sizes{};
  // Into how many slices every group divides evenly, if that is not too many.
  int slices = 1;
  // The most ranks in a member and in a group, and the most members of a group on one host.
  int member_ranks = 1;
  int group_ranks = 1;
  int host_members = 1;
  bool is_within_hosts = true;
  // Within a host.
  bool crosses_nodes = false;
  Order order = Order::one_step;
};

// Each step lists its operands: members of a group, and from the group's size on, earlier steps.
using SumSteps = std::vector<std::vector<int>>;

class Levels {
 public:
  // One named level is all ranks. Two are the hosts and the cluster. Three are the hosts, the pods and the
  // cluster. Those above the lowest that holds all ranks in one group are left out.
  Levels(const Cluster& cluster, int named, Grouping grouping = Grouping::hosts);

  int named() const { return named_; }
  // Lowest first, without those whose groups all have one member.
  const std::vector<Level>& all() const { return levels_; }
  const Level& operator[](int level) const { return levels_[level]; }
  int count() const { return static_cast<int>(levels_.size()); }
  // Null if that named level has nothing to do.
  const Level* find(int named) const;
  bool has_groups_of(const Levels& other) const;

  int rank_at(int position) const { return ranks_[position]; }
  int position_of(int rank) const { return positions_[rank]; }
  // Counted through all groups.
  int member_with(int level, int rank) const;
  int group_with(int level, int rank) const;
  // Empty if the fixed order does not sum these members as such.
  SumSteps steps_of_sum(int level, int group) const;

 private:
  void add(const std::vector<int>& starts, int named);
  void describe(Level& level, const Cluster& cluster) const;
  int split(int first, int end) const;

  int named_ = 1;
  std::vector<int> ranks_;
  std::vector<int> positions_;
  std::vector<int> host_starts_;
  std::vector<Level> levels_;
};

}  // namespace tutti::core
