#include "algorithms/levels.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::core {
namespace {

// Slices become too short to be worth a step if there are more than this many for each member.
constexpr int kMostSlicesPerMember = 4;

Groups all_of(const Groups& groups) {
  Groups all{std::vector<int>(groups.size())};
  std::iota(all.front().begin(), all.front().end(), 0);
  return all;
}

}  // namespace

Levels::Levels(const Cluster& cluster, int count) {
  if (count == 1) {
    std::vector<int>& ranks = levels_.emplace_back().emplace_back();
    for (const std::vector<int>& host : cluster.hosts()) ranks.insert(ranks.end(), host.begin(), host.end());
    return;
  }
  levels_.push_back(cluster.hosts());
  if (count == kMaxLevels && cluster.hosts().size() > 1) levels_.push_back(cluster.pods());
  if (levels_.back().size() > 1) levels_.push_back(all_of(levels_.back()));
}

bool Levels::is_trivial(int level) const {
  return std::ranges::all_of(levels_[level], [](const auto& group) { return group.size() == 1; });
}

Path Levels::path_to(int rank) const {
  Path path;
  int member = rank;
  for (int level = 0; level < count(); ++level) {
    const auto group = std::ranges::find_if(levels_[level], [&](const auto& members) {
      return std::ranges::find(members, member) != members.end();
    });
    path[level] = {static_cast<int>(std::ranges::find(*group, member) - group->begin()),
                   static_cast<int>(group->size())};
    member = static_cast<int>(group - levels_[level].begin());
  }
  return path;
}

int Levels::follow(const Path& path, int level, int member) const {
  while (level-- > 0) {
    const std::vector<int>& group = levels_[level][member];
    member = group[path[level].in(group)];
  }
  return member;
}

int Levels::slices(int level) const {
  const int largest = static_cast<int>(std::ranges::max(levels_[level], {}, &std::vector<int>::size).size());
  int slices = largest;
  for (const std::vector<int>& group : levels_[level])
    if (const int finer = std::lcm(slices, static_cast<int>(group.size()));
        finer <= kMostSlicesPerMember * largest)
      slices = finer;
  return slices;
}

}  // namespace tutti::core
