#include "check/builtin.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/types.hpp"

namespace tutti::core {
namespace {

constexpr int kMostRanksForEveryRoot = 16;
constexpr int kMostRanksForEverything = 4;

std::vector<int> roots_of(Collective collective, int ranks, bool pipelined) {
  if (!meaning_of(collective).rooted()) return {0};
  if (pipelined && ranks > kMostRanksForEverything) return {ranks / 2};
  if (ranks > kMostRanksForEveryRoot) return {0, ranks / 2, ranks - 1};
  std::vector<int> roots(ranks);
  std::iota(roots.begin(), roots.end(), 0);
  return roots;
}

bool repeats_another(const Family& family, Collective collective) {
  const bool uses_all_reduce = collective == Collective::all_reduce || collective == Collective::barrier;
  return std::any_of(families().data(), &family, [&](const Family& earlier) {
    return earlier.slicing == Slicing::either && earlier.reduce_scatter == family.reduce_scatter &&
           earlier.all_gather == family.all_gather && earlier.all_to_all == family.all_to_all &&
           (earlier.all_reduce == family.all_reduce || !uses_all_reduce);
  });
}

}  // namespace

std::string Instance::describe() const {
  const Meaning& meaning = meaning_of(collective);
  const Outline& outline = plans.outline();
  return fmt::format("{}:{}/{}{} on {}{}", meaning.name, algorithm.name(), name_of(outline.route),
                     outline.slices > 1 ? fmt::format(" in {} slices", outline.slices) : "",
                     core::describe(plans.topology),
                     meaning.rooted() ? fmt::format(" with root {}", root) : "");
}

std::string describe(const Topology& topology) {
  const Cluster& cluster = topology.cluster;
  if (!topology.networked()) return fmt::format("one host of {}", cluster.ranks());
  if (cluster.hosts().size() == 1) return fmt::format("{} on a network", cluster.ranks());
  const bool interleaved = std::ranges::any_of(
      cluster.hosts(), [](const auto& host) { return host.back() - host.front() >= std::ssize(host); });
  return fmt::format("{}{}{}", cluster.describe(), interleaved ? " interleaved" : "",
                     topology.shares_memory ? "" : " without shared memory");
}

std::string describe_domains(const Cluster& cluster) {
  std::string text;
  for (const DomainKind kind : cluster.domain_kinds()) {
    std::set<int> domains;
    for (const int rank : cluster.hosts().front()) domains.insert(cluster.domain_of(rank, kind));
    text += fmt::format(", {} {}", domains.size(), kDomainNames[static_cast<std::size_t>(kind)]);
  }
  return text;
}

std::vector<Topology> topologies_of(const Cluster& cluster) {
  std::vector<Topology> topologies{{.cluster = cluster}};
  if (std::ssize(cluster.hosts()) < cluster.ranks())
    topologies.push_back({.cluster = cluster, .shares_memory = false});
  return topologies;
}

Cluster interleave(const Cluster& cluster) {
  std::vector<std::uint64_t> hosts;
  std::vector<std::uint64_t> pods;
  for (std::size_t turn = 0; std::ssize(hosts) < cluster.ranks(); ++turn) {
    for (const std::vector<int>& host : cluster.hosts()) {
      if (turn >= host.size()) continue;
      hosts.push_back(cluster.host_of(host.front()));
      pods.push_back(cluster.pod_of(host.front()));
    }
  }
  return {hosts, pods};
}

Cluster with_domains(Cluster cluster, std::array<int, kDomainKinds.size()> counts) {
  std::vector<Domains> domains(cluster.ranks());
  for (int rank = 0; rank < cluster.ranks(); ++rank)
    for (std::size_t kind = 0; kind < counts.size(); ++kind)
      domains[rank].numbers[kind] = static_cast<std::int16_t>(cluster.local_rank(rank) * counts[kind] /
                                                              std::ssize(cluster.host_mates(rank)));
  cluster.set_domains(std::move(domains));
  return cluster;
}

std::vector<Combination> combinations_for(Collective collective, const Cluster& cluster) {
  std::vector<Combination> combinations;
  const auto add = [&](Combination levels) {
    const auto repeats = [&](const Family* family) { return repeats_another(*family, collective); };
    if (std::ranges::none_of(levels, repeats) &&
        std::ranges::find(combinations, levels) == combinations.end())
      combinations.push_back(std::move(levels));
  };
  const std::size_t most_levels = cluster.pods().size() > 1 ? kMaxLevels : cluster.hosts().size() > 1 ? 2 : 1;
  for (std::size_t count = 1; count <= most_levels; ++count) {
    for (const Family& family : families()) {
      add(Combination(count, &family));
      for (std::size_t level = 0; level < count; ++level) {
        Combination levels(count, find_family("mesh"));
        levels[level] = &family;
        add(levels);
      }
      if (count == 2 && cluster.ranks() <= kMostRanksForEverything)
        for (const Family& above : families()) add({&family, &above});
    }
  }
  return combinations;
}

void for_each_instance(const Combination& levels, Collective collective, const Topology& topology,
                       const std::function<void(const Instance&)>& visit) {
  const Cluster& cluster = topology.cluster;
  const int named = static_cast<int>(levels.size());
  const bool may_push =
      meaning_of(collective).rooted() && std::ranges::count(cluster.domain_kinds(), DomainKind::node) != 0;
  for (const Grouping grouping : groupings_of(cluster, named)) {
    const auto groups = std::make_shared<const Levels>(cluster, named, grouping);
    for (Algorithm algorithm : slicings(levels, collective, *groups)) {
      algorithm.grouping = grouping;
      for (const auto& [pieces, pushes] :
           {std::pair(1, false), std::pair(kPipelineDepth, false), std::pair(1, true)}) {
        if ((pieces > 1 && !meaning_of(collective).moves_data()) || (pushes && !may_push)) continue;
        algorithm.pieces = pieces;
        algorithm.pushes = pushes;
        for (const int root : roots_of(collective, topology.ranks(), pieces > 1))
          for (const Route route : kRoutes)
            if (const auto composition =
                    Composition::make(algorithm, collective, root, route, topology, groups);
                composition && composition->outline().is_addressable())
              visit({algorithm, collective, root, plans_of_all(*composition)});
      }
    }
  }
}

std::vector<ProofScope> default_subjects() {
  std::vector<ProofScope> subjects;
  const auto add = [&](const std::vector<Topology>& topologies) {
    for (const Topology& topology : topologies) subjects.push_back({topology});
  };
  for (int ranks = 1; ranks <= 17; ++ranks) add(topologies_of(Cluster(ranks)));
  for (const int ranks : {24, 31, 32, 33}) add(topologies_of(Cluster(ranks)));
  for (const char* layout : {"2x2", "3+1", "2+3+3", "2+1/3"}) add(topologies_of(Cluster::parse(layout)));
  for (const char* layout : {"1+3", "3x2", "5x3", "5+7", "2x2/2x2", "2x2/3/1+2"})
    add({{.cluster = Cluster::parse(layout)}});
  for (const char* layout : {"2x2", "2+3+3", "2x2/2x2"})
    add({{.cluster = interleave(Cluster::parse(layout))}});
  // Two EPYCs, and two Xeons with sub-NUMA clusters.
  for (const auto& counts : {std::array{2, 2, 16}, std::array{2, 4, 2}})
    for (const char* layout : {"7", "12", "32", "6+5"})
      add({{.cluster = with_domains(Cluster::parse(layout), counts)}});

  const Family* mesh = find_family("mesh");
  const Family* binomial = find_family("binomial");
  for (const int ranks : {64, 129, kMaxLocalRanks}) subjects.push_back({{.cluster = Cluster(ranks)}, {mesh}});
  subjects.push_back({{.cluster = Cluster(65), .shares_memory = false}, {binomial}});
  subjects.push_back({{.cluster = Cluster::parse("13x8")}, {mesh, binomial}});
  return subjects;
}

}  // namespace tutti::core
