#include "algorithms/levels.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

namespace tutti::core {
namespace {

// Slices become too short to be worth a step if there are more than this many for each member.
constexpr int kMostSlicesPerMember = 4;

int left_of_split(int operands) { return static_cast<int>(std::bit_floor(operands - 1U)); }

int run_with(const std::vector<int>& starts, int index) {
  return static_cast<int>(std::ranges::upper_bound(starts, index) - starts.begin()) - 1;
}

// Compares ranks by their domains of some kinds, the outermost first.
struct DomainOrder {
  bool operator()(int a, int b) const {
    for (const DomainKind kind : kinds)
      if (cluster.domain_of(a, kind) != cluster.domain_of(b, kind))
        return cluster.domain_of(a, kind) < cluster.domain_of(b, kind);
    return false;
  }
  bool differ(int a, int b) const { return (*this)(a, b) || (*this)(b, a); }

  const Cluster& cluster;
  std::span<const DomainKind> kinds;
};

// Adds the starts of the runs into which the domains cut the positions from `first` to `end`.
void cut(std::span<const int> ranks, int first, int end, const DomainOrder& order, Grouping grouping,
         std::vector<int>& starts) {
  const auto run = ranks.subspan(first, end - first);
  const auto change = std::ranges::adjacent_find(run, [&](int a, int b) { return order.differ(a, b); });
  if (change == run.end()) return starts.push_back(first);
  const int middle = first + (grouping == Grouping::whole_domains ? static_cast<int>(change - run.begin()) + 1
                                                                  : left_of_split(end - first));
  cut(ranks, first, middle, order, grouping, starts);
  cut(ranks, middle, end, order, grouping, starts);
}

}  // namespace

Levels::Levels(const Cluster& cluster, int named, Grouping grouping) : positions_(cluster.ranks()) {
  const int hosts = static_cast<int>(cluster.hosts().size());
  const bool has_pods = named == kMaxLevels && hosts > 1;
  const std::span<const DomainKind> kinds =
      grouping == Grouping::hosts ? std::span<const DomainKind>() : cluster.domain_kinds();
  std::vector<int> pod_starts;
  const auto line_up = [&](int host) {
    host_starts_.push_back(static_cast<int>(ranks_.size()));
    const auto first =
        ranks_.insert(ranks_.end(), cluster.hosts()[host].begin(), cluster.hosts()[host].end());
    if (grouping == Grouping::whole_domains)
      std::stable_sort(first, ranks_.end(), DomainOrder{cluster, kinds});
  };
  for (int host = 0; !has_pods && host < hosts; ++host) line_up(host);
  for (std::size_t pod = 0; has_pods && pod < cluster.pods().size(); ++pod) {
    pod_starts.push_back(static_cast<int>(ranks_.size()));
    std::ranges::for_each(cluster.pods()[pod], line_up);
  }
  for (auto* starts : {&host_starts_, &pod_starts}) starts->push_back(cluster.ranks());
  for (int position = 0; position < cluster.ranks(); ++position) positions_[ranks_[position]] = position;

  for (std::size_t depth = kinds.size(); depth > 0; --depth) {
    std::vector<int> starts;
    for (int host = 0; host < hosts; ++host)
      cut(ranks_, host_starts_[host], host_starts_[host + 1], {cluster, kinds.first(depth)}, grouping,
          starts);
    starts.push_back(cluster.ranks());
    add(starts, 0);
  }
  if (named > 1 && hosts > 1) add(host_starts_, named_++ - 1);
  if (has_pods && cluster.pods().size() > 1) add(pod_starts, named_++ - 1);
  add({0, cluster.ranks()}, named_ - 1);

  const bool is_in_order =
      std::ranges::is_sorted(ranks_, {}, [&](int rank) { return std::pair(cluster.host_of(rank), rank); });
  for (int index = 0; index < count(); ++index) {
    Level& level = levels_[index];
    describe(level, cluster);
    for (int group = 0; group < level.groups(); ++group) {
      const std::size_t steps = is_in_order ? steps_of_sum(index, group).size() : 0;
      level.order = std::max(level.order, steps == 0   ? Level::Order::lost
                                          : steps == 1 ? Level::Order::one_step
                                                       : Level::Order::several_steps);
    }
  }
}

void Levels::add(const std::vector<int>& starts, int named) {
  Level level{{}, {}, named};
  if (levels_.empty()) {
    level.first_position.resize(ranks_.size() + 1);
    std::iota(level.first_position.begin(), level.first_position.end(), 0);
  } else {
    for (const int member : levels_.back().first_member)
      level.first_position.push_back(levels_.back().first_position[member]);
  }
  if (level.first_position.size() == starts.size()) return;
  for (int member = 0; const int start : starts) {
    while (level.first_position[member] < start) ++member;
    level.first_member.push_back(member);
  }
  levels_.push_back(std::move(level));
}

void Levels::describe(Level& level, const Cluster& cluster) const {
  std::set<int> sizes;
  for (int group = 0; group < level.groups(); ++group) {
    const int first = level.first_member[group];
    const int end = level.first_member[group + 1];
    sizes.insert(end - first);
    level.group_ranks = std::max(level.group_ranks, level.first_position[end] - level.first_position[first]);
    for (int member = first, on_host = 0, previous = ranks_[level.first_position[first]]; member < end;
         ++member) {
      const int rank = ranks_[level.first_position[member]];
      const bool shares_host = cluster.host_of(rank) == cluster.host_of(previous);
      on_host = shares_host ? on_host + 1 : 1;
      level.member_ranks =
          std::max(level.member_ranks, level.first_position[member + 1] - level.first_position[member]);
      level.host_members = std::max(level.host_members, on_host);
      level.is_within_hosts &= shares_host;
      level.crosses_nodes |= shares_host && cluster.crosses(DomainKind::node, previous, rank);
      previous = rank;
    }
  }
  level.sizes.assign(sizes.begin(), sizes.end());
  level.slices = level.sizes.back();
  for (const int size : level.sizes)
    if (const int finer = std::lcm(level.slices, size); finer <= kMostSlicesPerMember * level.sizes.back())
      level.slices = finer;
}

const Level* Levels::find(int named) const {
  const auto level = std::ranges::find(levels_, named, &Level::named);
  return level == levels_.end() ? nullptr : &*level;
}

bool Levels::has_groups_of(const Levels& other) const {
  return ranks_ == other.ranks_ &&
         std::ranges::equal(levels_, other.levels_, {}, &Level::first_member, &Level::first_member);
}

int Levels::member_with(int level, int rank) const {
  return level == 0 ? positions_[rank] : run_with(levels_[level].first_position, positions_[rank]);
}

int Levels::group_with(int level, int rank) const {
  return run_with(levels_[level].first_member, member_with(level, rank));
}

// Where the fixed order splits the sum of these positions.
int Levels::split(int first, int end) const {
  const int first_host = run_with(host_starts_, first);
  const int hosts = run_with(host_starts_, end - 1) + 1 - first_host;
  return hosts == 1 ? first + left_of_split(end - first) : host_starts_[first_host + left_of_split(hosts)];
}

SumSteps Levels::steps_of_sum(int level, int group) const {
  const std::vector<int>& positions = levels_[level].first_position;
  const int lowest = levels_[level].first_member[group];
  const int size = levels_[level].first_member[group + 1] - lowest;
  SumSteps steps;
  std::vector<int> operands;
  const auto sum_up = [&](std::ptrdiff_t first, std::ptrdiff_t end) {
    if (end - first == 1) return;
    steps.emplace_back(operands.begin() + first, operands.begin() + end);
    operands.erase(operands.begin() + first + 1, operands.begin() + end);
    operands[first] = size + static_cast<int>(steps.size()) - 1;
  };
  // Adds operands that one step would sum in the order of the members from `first` to `end`.
  const auto list = [&](const auto& self, int first, int end) -> bool {
    const int ranks = positions[end] - positions[first];
    const int host = run_with(host_starts_, positions[first]);
    const bool are_ranks_of_a_host = ranks == end - first && positions[end] <= host_starts_[host + 1];
    const bool are_hosts = host + end - first < std::ssize(host_starts_) &&
                           std::equal(&positions[first], &positions[end] + 1, &host_starts_[host]);
    if (end - first == 1 || are_ranks_of_a_host || are_hosts) {
      for (int member = first; member < end; ++member) operands.push_back(member - lowest);
      return true;
    }
    const int cut_at = split(positions[first], positions[end]);
    const int middle = run_with(positions, cut_at);
    const std::ptrdiff_t left = std::ssize(operands);
    if (positions[middle] != cut_at || !self(self, first, middle)) return false;
    if (!std::has_single_bit(operands.size() - left)) sum_up(left, std::ssize(operands));
    const std::ptrdiff_t right = std::ssize(operands);
    if (!self(self, middle, end)) return false;
    if (std::ssize(operands) - right > right - left) sum_up(right, std::ssize(operands));
    return true;
  };
  if (!list(list, lowest, lowest + size)) return {};
  steps.push_back(std::move(operands));
  return steps;
}

}  // namespace tutti::core
