#include "plan/cluster.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// Returns the group of each key. Groups are numbered in the order in which they first appear.
std::vector<int> group_by_key(std::span<const std::uint64_t> keys, Groups& groups) {
  std::map<std::uint64_t, int> numbers;
  std::vector<int> group_of;
  for (int index = 0; index < std::ssize(keys); ++index) {
    const auto [entry, added] = numbers.emplace(keys[index], groups.size());
    if (added) groups.emplace_back();
    groups[entry->second].push_back(index);
    group_of.push_back(entry->second);
  }
  return group_of;
}

}  // namespace

Cluster::Cluster(int ranks) : Cluster(std::vector<std::uint64_t>(ranks), std::vector<std::uint64_t>(ranks)) {}

Cluster::Cluster(std::span<const std::uint64_t> host_keys, std::span<const std::uint64_t> pod_keys)
    : ranks_(static_cast<int>(host_keys.size())) {
  host_of_ = group_by_key(host_keys, hosts_);
  std::vector<std::uint64_t> pods_of_hosts;
  for (const std::vector<int>& host : hosts_) pods_of_hosts.push_back(pod_keys[host.front()]);
  pod_of_ = group_by_key(pods_of_hosts, pods_);
  local_ranks_.resize(ranks_);
  for (const std::vector<int>& host : hosts_)
    for (int local = 0; const int rank : host) local_ranks_[rank] = local++;
}

Cluster Cluster::parse(std::string_view text) {
  const auto refuse = [&] {
    fail(
        TUTTI_INVALID_ARGUMENT,
        "'{}' is no layout of hosts; write it like 3+1, 4x2 or 2x2/2x2, with up to {} ranks on a host and {} "
        "in all",
        text, kMaxLocalRanks, kMaxRanks);
  };
  std::vector<std::uint64_t> host_keys;
  std::vector<std::uint64_t> pod_keys;
  int terms = 0;
  for (const std::string_view pod : split(text, '/')) {
    const std::size_t pod_key = host_keys.size();
    for (const std::string_view term : split(pod, '+')) {
      ++terms;
      const std::size_t cross = term.find('x');
      const auto hosts =
          cross == std::string_view::npos ? 1 : parse_integer(term.substr(0, cross)).value_or(0);
      const auto ranks = parse_integer(term.substr(cross + 1)).value_or(0);
      if (ranks < 1 || ranks > kMaxLocalRanks || hosts < 1 ||
          hosts > (kMaxRanks - std::ssize(host_keys)) / ranks)
        refuse();
      for (int host = 0; host < hosts; ++host) host_keys.resize(host_keys.size() + ranks, host_keys.size());
    }
    pod_keys.resize(host_keys.size(), pod_key);
  }
  // Splitting drops empty terms, which leaves a separator over.
  if (std::ranges::count(text, '+') + std::ranges::count(text, '/') + 1 != terms) refuse();
  return {host_keys, pod_keys};
}

void Cluster::set_domains(std::vector<Domains> domains) {
  domains_ = std::move(domains);
  // A cache may hold nodes, as on a Xeon with sub-NUMA clusters, or a node caches, as on an EPYC.
  std::multimap<std::size_t, DomainKind> by_count;
  for (const DomainKind kind : kDomainKinds) {
    std::vector<std::pair<int, int>> found(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) found[rank] = {host_of(rank), domain_of(rank, kind)};
    std::ranges::sort(found);
    const std::size_t count = std::ranges::unique(found).begin() - found.begin();
    if (count > hosts_.size()) by_count.emplace(count, kind);
  }
  domain_kinds_.clear();
  for (const auto& [count, kind] : by_count) domain_kinds_.push_back(kind);
}

std::string Cluster::describe() const {
  std::string text;
  for (const std::vector<int>& pod : pods_) {
    for (auto host = pod.begin(); host != pod.end();) {
      const std::size_t ranks = hosts_[*host].size();
      const auto end = std::find_if(host, pod.end(), [&](int next) { return hosts_[next].size() != ranks; });
      if (!text.empty()) text += host == pod.begin() ? '/' : '+';
      text += end - host > 1 ? fmt::format("{}x{}", end - host, ranks) : std::to_string(ranks);
      host = end;
    }
  }
  return text;
}

}  // namespace tutti::core
