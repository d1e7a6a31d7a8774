#include "select/shortlist.hpp"

#include <algorithm>

namespace tutti::core {
namespace {

using Families = std::vector<const Family*>;

// With more ranks, a reduction that ignores the hosts is never the quickest.
constexpr int kMostRanksForFlatSums = 16;
constexpr std::size_t kShortestPipelinedBlock = 256 * kKiB;
// A schedule grows with the square of the ranks and with its pieces. Beyond this, pricing one takes seconds.
constexpr int kMostRanksForPipelines = 256;

std::vector<int> level_counts(Collective collective, const Topology& topology) {
  const Cluster& cluster = topology.cluster;
  std::vector<int> counts;
  const bool hosts_matter = cluster.hosts().size() > 1 && std::ssize(cluster.hosts()) < cluster.ranks();
  if (!hosts_matter || !meaning_of(collective).reduces || cluster.ranks() <= kMostRanksForFlatSums)
    counts.push_back(1);
  if (hosts_matter) counts.push_back(2);
  if (cluster.pods().size() > 1 && cluster.pods().size() < cluster.hosts().size())
    counts.push_back(kMaxLevels);
  return counts;
}

// The mesh has the fewest phases and the others the fewest messages. Only Bruck gives up the fixed order.
Families for_networks(Collective collective) {
  Families families{find_family("mesh"), find_family("binomial"), find_family("bruck")};
  if (collective == Collective::all_reduce || collective == Collective::barrier)
    families.push_back(find_family("recursive_doubling"));
  return families;
}

// Shared memory is a full mesh, and so is any pair.
bool wants_mesh(const Levels& levels, int level, const Topology& topology) {
  if (level == 0 && topology.shares_memory && levels.groups(0) == topology.cluster.hosts()) return true;
  return std::ranges::all_of(levels.groups(level), [](const auto& group) { return group.size() <= 2; });
}

Families fill_in(Families wanted, const Family* on_networks, const Topology& topology) {
  const Levels levels(topology.cluster, static_cast<int>(wanted.size()));
  for (int level = 0; level < std::ssize(wanted); ++level)
    if (wanted[level] == nullptr)
      wanted[level] =
          level >= levels.count() || wants_mesh(levels, level, topology) ? find_family("mesh") : on_networks;
  return wanted;
}

}  // namespace

std::vector<ShortlistEntry> shortlist(Collective collective, const Topology& topology,
                                      const Preference& preference) {
  std::vector<Families> shapes;
  if (preference.levels.empty())
    for (const int count : level_counts(collective, topology)) shapes.emplace_back(count);
  else
    shapes.push_back(preference.levels);

  std::vector<ShortlistEntry> entries;
  const auto add = [&](Algorithm algorithm, int pieces, std::size_t least_bytes) {
    algorithm.pieces = pieces;
    if (std::ranges::find(entries, algorithm, &ShortlistEntry::algorithm) == entries.end())
      entries.push_back({std::move(algorithm), least_bytes});
  };
  const bool can_pipeline = meaning_of(collective).moves_data();
  for (const Families& shape : shapes) {
    for (const Family* family : for_networks(collective)) {
      std::size_t least_bytes = 0;
      for (const Algorithm& algorithm :
           slicings(fill_in(shape, family, topology), collective, topology.cluster)) {
        if (meaning_of(collective).sliceable() &&
            preference.sliced_levels.value_or(algorithm.sliced_levels) != algorithm.sliced_levels)
          continue;
        add(algorithm, can_pipeline && preference.pipelined ? kPipelineDepth : 1, least_bytes);
        if (can_pipeline && topology.networked() && preference.levels.empty() &&
            topology.ranks() <= kMostRanksForPipelines)
          add(algorithm, kPipelineDepth, kShortestPipelinedBlock);
        if (topology.networked()) least_bytes = kCacheLine * topology.ranks();
      }
    }
  }
  return entries;
}

std::vector<Algorithm> all_rivals(Collective collective, const Topology& topology) {
  std::vector<Preference> preferences{{}};
  for (const bool pipelined : {false, true})
    for (const int count : level_counts(collective, topology))
      for (const Family& family : families()) {
        preferences.push_back({Families(count, &family), {}, pipelined, {}});
        if (count > 1) preferences.back().levels.front() = nullptr;
      }
  std::vector<Algorithm> rivals;
  for (const Preference& preference : preferences)
    for (const ShortlistEntry& entry : preference.pipelined && !topology.networked()
                                           ? std::vector<ShortlistEntry>{}
                                           : shortlist(collective, topology, preference))
      if (std::ranges::find(rivals, entry.algorithm) == rivals.end()) rivals.push_back(entry.algorithm);
  return rivals;
}

}  // namespace tutti::core
