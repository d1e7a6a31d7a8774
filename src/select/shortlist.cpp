#include "select/shortlist.hpp"

#include <algorithm>

namespace tutti::core {
namespace {

using Families = std::vector<const Family*>;

// With more ranks, only the mesh is worth pricing among the sums that ignore the hosts.
constexpr int kMostRanksForFlatSums = 16;
constexpr std::size_t kShortestPipelinedBlock = 256 * kKiB;
// With more ranks, pieces are short enough as they are.
constexpr int kMostRanksForPipelines = 256;

bool hosts_matter(const Cluster& cluster) {
  return cluster.hosts().size() > 1 && std::ssize(cluster.hosts()) < cluster.ranks();
}

std::vector<int> level_counts(const Cluster& cluster) {
  std::vector counts{1};
  if (hosts_matter(cluster)) counts.push_back(2);
  if (cluster.pods().size() > 1 && cluster.pods().size() < cluster.hosts().size())
    counts.push_back(kMaxLevels);
  return counts;
}

bool is_large_flat_sum(Collective collective, std::size_t named, const Cluster& cluster) {
  return named == 1 && meaning_of(collective).reduces && hosts_matter(cluster) &&
         cluster.ranks() > kMostRanksForFlatSums;
}

// The mesh has the fewest phases and the others the fewest messages. Only Bruck gives up the fixed order.
Families for_networks(Collective collective) {
  Families families{find_family("mesh")};
  if (collective != Collective::all_to_all) families.push_back(find_family("binomial"));
  families.push_back(find_family("bruck"));
  if (collective == Collective::all_reduce || collective == Collective::barrier)
    families.push_back(find_family("recursive_doubling"));
  return families;
}

// Shared memory is a full mesh, and so is any pair.
Families fill_in(Families wanted, const Family* on_networks, const Levels& levels, const Topology& topology) {
  for (int named = 0; named < std::ssize(wanted); ++named) {
    const Level* const level = levels.find(named);
    const bool wants_mesh =
        level == nullptr || level->sizes.back() <= 2 || (level->is_within_hosts && topology.shares_memory);
    if (wanted[named] == nullptr) wanted[named] = wants_mesh ? find_family("mesh") : on_networks;
  }
  return wanted;
}

class Listing {
 public:
  Listing(Collective collective, const Topology& topology, const Preference& preference)
      : collective_(collective),
        meaning_(meaning_of(collective)),
        topology_(topology),
        preference_(preference) {}

  void add(const Families& shape) {
    const int named = static_cast<int>(shape.size());
    std::vector groupings{Grouping::hosts};
    if (topology_.shares_memory && (is_open() || preference_.by_domains))
      groupings = groupings_of(topology_.cluster, named);
    if (preference_.by_domains && groupings.size() > 1) groupings.erase(groupings.begin());
    Families families = for_networks(collective_);
    if (is_large_flat_sum(collective_, shape.size(), topology_.cluster)) families.resize(1);
    for (const Grouping grouping : groupings) {
      const auto levels = std::make_shared<const Levels>(topology_.cluster, named, grouping);
      for (const Family* family : families)
        add_slicings(fill_in(shape, family, *levels, topology_), grouping, levels);
    }
  }

  std::vector<ShortlistEntry> finish() && {
    const auto ignores_domains = [](const ShortlistEntry& entry) {
      return entry.algorithm.grouping == Grouping::hosts;
    };
    if (preference_.by_domains && !std::ranges::all_of(entries_, ignores_domains))
      std::erase_if(entries_, ignores_domains);
    return std::move(entries_);
  }

 private:
  bool is_open() const { return preference_.levels.empty(); }

  void add_slicings(const Families& families, Grouping grouping,
                    const std::shared_ptr<const Levels>& levels) {
    const int ranks = topology_.ranks();
    const bool can_push = meaning_.rooted() && topology_.shares_memory &&
                          std::ranges::any_of(levels->all(), [](const Level& level) {
                            return level.is_within_hosts && level.crosses_nodes;
                          });
    std::size_t least_bytes = 0;
    for (Algorithm algorithm : slicings(families, collective_, *levels)) {
      if (meaning_.sliceable() &&
          preference_.sliced_levels.value_or(algorithm.sliced_levels) != algorithm.sliced_levels)
        continue;
      algorithm.grouping = grouping;
      algorithm.pieces = meaning_.moves_data() && preference_.pipelined ? kPipelineDepth : 1;
      algorithm.pushes = can_push && preference_.pushed;
      add({algorithm, levels, least_bytes});
      Algorithm pushing = algorithm;
      pushing.pushes = can_push;
      if (is_open()) add({pushing, levels, least_bytes});
      algorithm.pieces = kPipelineDepth;
      if (meaning_.moves_data() && topology_.networked() && is_open() && ranks <= kMostRanksForPipelines)
        add({algorithm, levels, kShortestPipelinedBlock});
      if (topology_.networked()) least_bytes = kCacheLine * std::min(ranks, most_slices(ranks));
    }
  }

  void add(ShortlistEntry entry) {
    if (std::ranges::find(entries_, entry.algorithm, &ShortlistEntry::algorithm) == entries_.end())
      entries_.push_back(std::move(entry));
  }

  const Collective collective_;
  const Meaning& meaning_;
  const Topology& topology_;
  const Preference& preference_;
  std::vector<ShortlistEntry> entries_;
};

}  // namespace

std::vector<ShortlistEntry> shortlist(Collective collective, const Topology& topology,
                                      const Preference& preference) {
  Listing listing(collective, topology, preference);
  if (preference.levels.empty())
    for (const int count : level_counts(topology.cluster)) listing.add(Families(count));
  else
    listing.add(preference.levels);
  return std::move(listing).finish();
}

std::vector<Algorithm> all_rivals(Collective collective, const Topology& topology) {
  std::vector<Preference> preferences{{}};
  for (const bool pipelined : {false, true})
    for (const int count : level_counts(topology.cluster))
      for (const Family& family : families()) {
        if (is_large_flat_sum(collective, count, topology.cluster)) continue;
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
