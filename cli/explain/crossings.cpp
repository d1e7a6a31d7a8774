#include "cli/explain/crossings.hpp"

namespace tutti::cli {
namespace {

using namespace core;

// By kind of domain, and then between hosts.
using Crossed = std::array<std::size_t, kDomainKinds.size() + 1>;

// A block counts once for each rank that reads it from the other side.
Crossed count_crossings(const std::function<RankSchedule(int)>& part_of, const Outline& outline,
                        const Scenario& scenario) {
  const Cluster& cluster = scenario.topology.cluster;
  const Geometry geometry = whole_call(outline, scenario);
  Crossed crossed{};
  for (int rank = 0; rank < cluster.ranks(); ++rank) {
    const RankSchedule part = part_of(rank);
    for (const RankSchedule::Read& read : part.reads) {
      const RankSchedule::Block& block = part.blocks[read.block];
      const Step move{
          .sources = 1, .extent = block.origin, .partial = RankSchedule::is_partial(block, outline)};
      const std::size_t bytes = scenario.sizes.moved(move, outline, geometry, 0);
      if (cluster.host_of(rank) != cluster.host_of(read.reader)) {
        crossed.back() += bytes;
        continue;
      }
      for (const DomainKind kind : cluster.domain_kinds())
        if (cluster.crosses(kind, rank, read.reader)) crossed[static_cast<std::size_t>(kind)] += bytes;
    }
  }
  return crossed;
}

}  // namespace

Json crossings_of(const ChosenPlan& chosen, const Scenario& scenario) {
  const Cluster& cluster = scenario.topology.cluster;
  const Outline& outline = chosen.candidate.plans.outline();
  const Crossed with = count_crossings(chosen.candidate.part_of, outline, scenario);
  std::optional<Crossed> without;
  if (std::optional<Algorithm> flat = chosen.candidate.algorithm;
      flat && std::exchange(flat->grouping, Grouping::hosts) != Grouping::hosts)
    if (const auto lowered = Composition::make(
            *flat, outline.collective, outline.root,
            meaning_of(outline.collective).moves_data() ? Route::staged : Route::line, scenario.topology))
      without =
          count_crossings([&](int rank) { return lowered->part_of(rank); }, lowered->outline(), scenario);
  Json rows = Json::array();
  const auto add = [&](std::string_view between, std::size_t index) {
    rows.push_back({{"between", between},
                    {"bytes", with[index]},
                    {"bytes_without_domains", without ? Json((*without)[index]) : Json()}});
  };
  if (cluster.hosts().size() > 1) add("hosts", kDomainKinds.size());
  for (const DomainKind kind : cluster.domain_kinds())
    add(kDomainNames[static_cast<std::size_t>(kind)], static_cast<std::size_t>(kind));
  return rows;
}

void print_crossings(const Json& crossings) {
  if (crossings.empty()) return;
  const bool compares = !crossings.front()["bytes_without_domains"].is_null();
  fmt::print("\n{:<16}{:>16}{}\n", "bytes between", "chosen", compares ? "  without /domains" : "");
  for (const Json& row : crossings)
    fmt::print("{:<16}{:>16}{}\n", row["between"].get<std::string>(), row["bytes"].dump(),
               compares ? fmt::format("{:>18}", row["bytes_without_domains"].dump()) : "");
}

}  // namespace tutti::cli
