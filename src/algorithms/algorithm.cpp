#include "algorithms/algorithm.hpp"

#include <fmt/format.h>

namespace tutti::core {

std::string Algorithm::name() const {
  std::string text;
  for (const Family* family : levels) text.append(text.empty() ? "" : "+").append(family->name);
  return fmt::format("{}{}{}{}", text, grouping == Grouping::hosts ? "" : "/domains", pushes ? "/pushed" : "",
                     pieces > 1 ? "/pipelined" : "");
}

std::string Algorithm::spelling(Collective collective, Route route) const {
  return fmt::format("{}{}/{}", name(),
                     meaning_of(collective).sliceable() ? fmt::format("/sliced={}", sliced_levels) : "",
                     name_of(route));
}

std::vector<Algorithm> slicings(const std::vector<const Family*>& families, Collective collective,
                                const Levels& levels) {
  if (!meaning_of(collective).sliceable()) return {{families}};
  std::vector<Algorithm> allowed;
  for (int sliced = 0; sliced <= levels.named(); ++sliced) {
    bool obeys = sliced == 0 || levels.find(sliced - 1) != nullptr;
    for (const Level& level : levels.all())
      obeys &= families[level.named]->slicing != (level.named < sliced ? Slicing::never : Slicing::always);
    if (obeys) allowed.push_back({families, sliced});
  }
  return allowed;
}

std::vector<Grouping> groupings_of(const Cluster& cluster, int named) {
  std::vector groupings{Grouping::hosts};
  // A single level on several hosts ignores them, and so their domains.
  if (cluster.domain_kinds().empty() || (named == 1 && cluster.hosts().size() > 1)) return groupings;
  std::vector<Levels> known{{cluster, named}};
  for (const Grouping grouping : {Grouping::ordered_domains, Grouping::whole_domains}) {
    Levels levels(cluster, named, grouping);
    if (levels.count() == known.front().count() || levels.has_groups_of(known.back())) continue;
    groupings.push_back(grouping);
    known.push_back(std::move(levels));
  }
  return groupings;
}

}  // namespace tutti::core
