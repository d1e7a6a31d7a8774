#include <fmt/ranges.h>

#include "base/text.hpp"
#include "check/exchange_proof.hpp"
#include "cli/check/check.hpp"
#include "cli/check/full_proof.hpp"
#include "cli/check/refutation.hpp"

namespace tutti::cli {
namespace {

using namespace core;

constexpr int kMostListedRanks = 16;

Json list_algorithms() {
  Json rows = Json::array();
  for (const Family& family : families()) {
    std::vector<int> orderly;
    for (int ranks = 2; ranks <= kMostListedRanks; ++ranks) {
      const Topology topology{.cluster = Cluster(ranks)};
      const Algorithm algorithm = slicings({&family}, Collective::all_reduce, {topology.cluster, 1}).back();
      if (Composition::make(algorithm, Collective::all_reduce, 0, Route::staged, topology)
              ->outline()
              .keeps_order)
        orderly.push_back(ranks);
    }
    rows.push_back({{"family", family.name},
                    {"slices", std::array{"never", "if that is faster",
                                          "always"}[static_cast<std::size_t>(family.slicing)]},
                    {"keeps_order_on_ranks", orderly}});
  }
  return {{"most_ranks_tried", kMostListedRanks}, {"algorithms", rows}};
}

void print_algorithms(const Json& report) {
  fmt::print("{:<20}{:<18}{}\n", "family", "slices", "keeps the fixed order of sums on");
  for (const Json& row : report["algorithms"]) {
    const auto orderly = row["keeps_order_on_ranks"].get<std::vector<int>>();
    const std::string ranks =
        std::ssize(orderly) == kMostListedRanks - 1
            ? fmt::format("2 to {} ranks", kMostListedRanks)
            : fmt::format("{} ranks, of 2 to {}", fmt::join(orderly, ", "), kMostListedRanks);
    fmt::print("{:<20}{:<18}{}\n", row["family"].get<std::string>(), row["slices"].get<std::string>(), ranks);
  }
  fmt::print(
      "\nName one for each level, as in mesh+ring, and add any of /line, /staged, /window, /domains, "
      "/pushed, /pipelined and "
      "/sliced=LEVELS.\n");
}

void print_needs(const Json& report) {
  const Json& needs = report["needs"];
  const auto number = [&](const char* key) { return needs[key].get<std::size_t>(); };
  fmt::print("proved: {} on {}\n", report["call"].get<std::string>(), report["topology"].get<std::string>());
  fmt::print("  plan         {}, chosen by {}\n", report["plan"].get<std::string>(),
             report["chosen_by"].get<std::string>());
  fmt::print("  holds        {}\n", kProperties);
  fmt::print("  covers       any {}, {}\n", needs["takes_uneven_counts"] ? "counts, even or not" : "count",
             needs["works_in_place"] ? "in place or not"
                                     : "with separate buffers; a call in place first copies its input");
  fmt::print("  size         {} steps on all ranks; rounds: {}, with pieces of {} bytes\n", number("steps"),
             number("rounds"), number("piece_bytes"));
  if (const Json& order = needs["reproducible_order"]; !order.is_null())
    fmt::print("  order        {}\n", order ? "the reproducible one"
                                      : needs["needs_exact_reduction"]
                                          ? "differs between ranks, so it serves only integers, min and max"
                                          : "not the reproducible one, though equal on all ranks");
  fmt::print("  scratch      {} bytes shared and {} private, on each rank\n", number("shared_scratch_bytes"),
             number("private_scratch_bytes"));
  fmt::print("  connections  {} in all; a rank has up to {}, and up to {} peers in shared memory\n",
             number("connections"), number("connections_of_a_rank"), number("shared_memory_peers_of_a_rank"));
  if (report.contains("note")) fmt::print("  note         {}\n", report["note"].get<std::string>());
}

void print_details(const Json& report) {
  for (const Json& rank : report.value("steps", Json::array())) {
    fmt::print("\nrank {}{:>17}\n", rank["rank"].dump(), "bytes");
    for (int index = 0; const Json& step : rank["steps"])
      fmt::print("{:>10}{:>13}  {}\n", index++, step["bytes"] == 0 ? "" : step["bytes"].dump(),
                 step["step"].get<std::string>());
  }
  if (!report.contains("traffic")) return;
  constexpr std::string_view kRow = "{:>6}{:>7}{:>6}  {:<8}{:>16}{:>16}\n";
  fmt::print("\n");
  fmt::print(kRow, "rank", "phase", "peer", "link", "sent/round", "received/round");
  for (const Json& row : report["traffic"])
    fmt::print(kRow, row["rank"].dump(), row["phase"].dump(), row["peer"].dump(),
               row["link"].get<std::string>(), row["sent"].dump(), row["received"].dump());
}

void print_proof(const Json& report) {
  print_needs(report);
  print_details(report);
}

Json check_call(const CheckOptions& options, const Scenario& scenario, ProgressLine& progress) {
  if (options.rank.value_or(0) >= scenario.topology.ranks())
    fail(TUTTI_INVALID_ARGUMENT, "--rank is {}; it must be 0 to {}", options.rank.value_or(0),
         scenario.topology.ranks() - 1);
  progress.show(fmt::format("{} the plan for {} ranks", scenario.blueprint ? "proving" : "building",
                            scenario.topology.ranks()));
  const ChosenPlan chosen = choose_plan(scenario);
  progress.show(fmt::format("proving {} on {} ranks", chosen.candidate.name, scenario.topology.ranks()));
  if (auto refutation = scenario.blueprint ? std::nullopt : refute(chosen.candidate.plans))
    throw Refuted(std::move(*refutation));
  Json report{{"verdict", "proved"},
              {"properties", split(kProperties, ',')},
              {"call", scenario.describe_call()},
              {"topology", describe(scenario.topology)},
              {"plan", chosen.candidate.name},
              {"chosen_by", chooser_of(chosen, scenario)},
              {"needs", needs_of(chosen, scenario)}};
  if (scenario.is_batch)
    report["note"] =
        "the messages pair up; the plan stands in for the point-to-point code that carries them, which is "
        "tested and not "
        "proved";
  if (options.steps) report["steps"] = steps_of(chosen, scenario, options.rank);
  if (options.traffic) report["traffic"] = exchanges_of(chosen, scenario, options.rank);
  return report;
}

int check_exchange(const CheckOptions& options) {
  std::vector<Cluster> clusters = clusters_of(options.scenario);
  if (clusters.empty())
    for (const char* layout : {"2", "3", "8", "2+1", "2x2", "3+2+1"})
      clusters.push_back(Cluster::parse(layout));
  ProgressLine progress(ProgressLine::Pace::animated);
  for (const Cluster& cluster : clusters) {
    for (const Topology& topology : topologies_of(cluster)) {
      progress.show("proving dispatch and combine on " + describe(topology));
      const ExchangeVerdict verdict = prove_exchange(topology);
      if (verdict.refutation) throw Refuted(*verdict.refutation);
      record_in("subjects", {{"topology", describe(topology)}, {"schedules", verdict.schedules}});
      progress.print(fmt::format("proved: dispatch and combine on {}, in {} orders of sends and receives\n",
                                 describe(topology), verdict.schedules));
    }
  }
  record({{"verdict", "proved"}});
  return kSuccess;
}

}  // namespace

int check(const CheckOptions& options) {
  if (options.list) {
    publish(list_algorithms(), print_algorithms);
    return kSuccess;
  }
  if (options.scenario.subject.empty()) return prove_everything(options);
  if (options.scenario.subject == "moe") return check_exchange(options);
  return report_on_scenario(
      options.scenario,
      [&](const Scenario& scenario, ProgressLine& progress) {
        return check_call(options, scenario, progress);
      },
      print_proof);
}

}  // namespace tutti::cli
