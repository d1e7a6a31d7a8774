#include <set>

#include "base/document.hpp"
#include "base/text.hpp"
#include "cli/check/links.hpp"
#include "cli/check/refutation.hpp"
#include "cli/common/layout.hpp"
#include "cli/common/outputs.hpp"
#include "cli/explain/crossings.hpp"
#include "cli/explain/explain.hpp"
#include "cli/explain/pictures.hpp"
#include "cli/explain/roles.hpp"
#include "cli/explain/setting_effects.hpp"
#include "select/cost_model.hpp"

namespace tutti::cli {
namespace {

using namespace core;

// Above this, lowering every family for all ranks takes minutes.
constexpr int kMostRanksForAllFamilies = 128;
// Of so many ranks, the text lists only the fastest plans and the chosen one.
constexpr std::size_t kFastestListed = 6;

double simulate(std::span<const Plan> plans, const Geometry& geometry, const Scenario& scenario,
                Timeline* timeline = nullptr) {
  return simulate_nanoseconds({plans, scenario.topology, scenario.sizes, geometry},
                              scenario.tuning
                                  ? scenario.tuning->model
                                  : built_in_costs(scenario.options.near ? Distance::near : Distance::far),
                              scenario.links, timeline) /
         1e3;
}

Json estimate_for(const PlanCandidate& candidate, const Scenario& scenario, std::string remark) {
  const std::string obstacle = obstacle_to(candidate, scenario);
  const auto geometry =
      fit(candidate.plans.outline(), scenario.sizes.longest(), scenario.sizes.widening, scenario.topology);
  if (!obstacle.empty() || !geometry)
    return {{"plan", candidate.name}, {"simulated_us", nullptr}, {"model_us", nullptr}, {"remark", obstacle}};
  if (drops_order(candidate, scenario.demand, scenario.settings))
    remark = remark == "chosen" ? "chosen; changes the order of the sum" : "changes the order of the sum";
  return {
      {"plan", candidate.name},
      {"simulated_us", simulate(candidate.steps(scenario), *geometry, scenario)},
      {"model_us", estimate_nanoseconds(candidate.plans.outline(), candidate.traffic, *geometry,
                                        scenario.topology, static_cast<tutti_type>(scenario.demand.type)) /
                       1e3},
      {"remark", remark}};
}

Json candidates_beside(const ChosenPlan& chosen, const Scenario& scenario, bool all, ProgressLine& progress) {
  std::vector<Json> estimates{estimate_for(chosen.candidate, scenario, "chosen")};
  std::set seen{chosen.candidate.fingerprint()};
  const std::vector<ShortlistEntry> listed = shortlist(scenario.demand.collective, scenario.topology, {});
  const auto is_listed = [&](const Algorithm& algorithm) {
    const auto entry = std::ranges::find(listed, algorithm, &ShortlistEntry::algorithm);
    return entry != listed.end() && entry->least_bytes <= scenario.sizes.longest();
  };
  std::vector<Algorithm> rivals;
  if (!scenario.is_batch) rivals = all_rivals(scenario.demand.collective, scenario.topology);
  if (!all) std::erase_if(rivals, std::not_fn(is_listed));
  for (std::size_t done = 0; const Algorithm& algorithm : rivals) {
    progress.show("simulating " + algorithm.name(), done++, rivals.size());
    try {
      for_each_route(algorithm, scenario.demand, scenario.topology, [&](const PlanCandidate& candidate) {
        if (seen.insert(candidate.fingerprint()).second)
          estimates.push_back(
              estimate_for(candidate, scenario, is_listed(algorithm) ? "" : "runs only if forced or tuned"));
      });
    } catch (const Error& error) {
      if (error.status() != TUTTI_UNSUPPORTED) throw;
      estimates.push_back({{"plan", algorithm.name()},
                           {"simulated_us", nullptr},
                           {"model_us", nullptr},
                           {"remark", "has too many steps"}});
    }
  }
  std::ranges::stable_sort(estimates, {}, [](const Json& estimate) {
    return estimate["simulated_us"].is_null() ? HUGE_VAL : estimate["simulated_us"].get<double>();
  });
  return estimates;
}

std::string reason_for(const ChosenPlan& chosen, const Scenario& scenario) {
  if (scenario.is_batch)
    return "each message goes straight to its peer, which is simulated as an uneven all-to-all";
  if (chosen.authority != Authority::cost_model)
    return fmt::format("{} names it", chooser_of(chosen, scenario));
  const bool minds_order =
      scenario.settings.reproducible != Reproducible::off && depends_on_order(scenario.demand);
  const bool was_forced =
      !parse_preferences(scenario.settings.algorithm)[static_cast<std::size_t>(scenario.demand.collective)]
           .is_open();
  return fmt::format("{}the cost model prices it lowest of those on its shortlist{}{}",
                     was_forced ? fmt::format("what {} names cannot serve this call, and ",
                                              scenario.settings.source_of("TUTTI_ALGO"))
                                : "",
                     minds_order ? " that keep the order of the sum" : "",
                     scenario.sizes.widening > 1 && scenario.topology.cluster.hosts().size() > 1
                         ? ", unless its long messages hold more bytes than the operands would"
                         : "");
}

std::string machine_of(const Scenario& scenario) {
  const Topology& topology = scenario.topology;
  std::string text =
      fmt::format("{}, {} for {}", topology.one_machine ? "one machine" : "a machine for each host",
                  topology.processors == 1 ? "one core" : fmt::format("{} cores", topology.processors),
                  counted(topology.ranks(), "rank"));
  const auto add = [&](const char* level, const std::optional<LinkModel>& link) {
    const auto is_named = [&](const std::string& given) { return given.starts_with(level); };
    if (link)
      text += fmt::format("; between {}: {}{}", level, describe(*link),
                          std::ranges::any_of(scenario.options.links, is_named) ? "" : " (assumed)");
  };
  add("ranks", scenario.links.between_ranks);
  add("hosts", scenario.links.between_hosts);
  add("pods", scenario.links.between_pods);
  return text;
}

void print_candidates(const Json& report) {
  const auto time = [](const Json& value) {
    return value.is_null() ? "-" : fmt::format("{:.2f}", value.get<double>());
  };
  const bool is_short = !report["full"].get<bool>() && !report["all_families"].get<bool>();
  std::size_t left_out = 0;
  fmt::print("\n{:>14}{:>16}  {}\n", "simulated us", "cost model us", "plan");
  for (std::size_t place = 0; const Json& estimate : report["candidates"]) {
    const std::string remark = estimate["remark"];
    if (place++ >= kFastestListed && is_short && !remark.starts_with("chosen")) {
      ++left_out;
      continue;
    }
    fmt::print("{:>14}{:>16}  {}{}\n", time(estimate["simulated_us"]), time(estimate["model_us"]),
               estimate["plan"].get<std::string>(), remark.empty() ? "" : fmt::format("  ({})", remark));
  }
  if (left_out != 0) fmt::print("{:32}and {}, which --full lists\n", "", counted(left_out, "other plan"));
  fmt::print("\nAll times are simulated, with {}.\n{}", report["calibration"].get<std::string>(),
             report["all_families"]
                 ? ""
                 : "Only the cost model's shortlist was simulated; --all adds the other algorithms.\n");
}

void print_explanation(const Json& report) {
  const auto text = [&](const char* key) { return report[key].get<std::string>(); };
  fmt::print("{}machine   {}\nchosen    {}\nbecause   {}\n\n",
             wrapped(text("call") + " on " + text("topology"), 10, "call"), text("machine"), text("plan"),
             text("reason"));
  if (report["settings"].empty()) fmt::print("No setting is in the environment.\n");
  for (const Json& setting : report["settings"])
    fmt::print("{}={}\n    {}\n", setting["variable"].get<std::string>(), printable(setting["value"], 200),
               setting["effect"].get<std::string>());
  print_crossings(report["crossings"]);
  print_levels_and_roles(report);
  print_candidates(report);
}

Json explain_call(const ExplainOptions& options, const Scenario& scenario, ProgressLine& progress) {
  for (const int rank : options.ranks) require_range("--rank", rank, 0, scenario.topology.ranks() - 1);
  progress.show(fmt::format("building the plan for {} ranks", scenario.topology.ranks()));
  const ChosenPlan chosen = choose_plan(scenario);
  const bool all = options.all || scenario.topology.ranks() <= kMostRanksForAllFamilies;
  progress.show("simulating " + chosen.candidate.name);
  Timeline timeline;
  const double time = simulate(chosen.candidate.steps(scenario), chosen.geometry, scenario, &timeline);
  Json report{{"call", scenario.describe_call()},
              {"topology", describe(scenario.topology)},
              {"machine", machine_of(scenario)},
              {"plan", chosen.candidate.name},
              {"reason", reason_for(chosen, scenario)},
              {"simulated_us", time},
              {"calibration", scenario.tuning ? "the costs in TUTTI_TUNING"
                                              : "built-in costs; `tutti tune` measures this machine's"},
              {"settings", setting_effects_on(chosen, scenario)},
              {"crossings", crossings_of(chosen, scenario)},
              {"full", options.full},
              {"all_families", all}};
  report.update(levels_and_roles_of(chosen, scenario, options));
  report["candidates"] = candidates_beside(chosen, scenario, all, progress);

  const Picture picture{
      fmt::format("{} on {}", scenario.describe_call(), describe(scenario.topology)),
      fmt::format("{}: {:.4g} µs, simulated. Shown: {} of {} ranks, {} of {} rounds.", chosen.candidate.name,
                  time, timeline.ranks, scenario.topology.ranks(), timeline.rounds, chosen.geometry.rounds()),
      timeline, chosen.candidate.steps(scenario), scenario.topology.cluster};
  if (!options.svg_file.empty()) write_document(options.svg_file, to_svg(picture));
  if (!options.trace_file.empty()) write_document(options.trace_file, to_chrome_trace(picture));
  return report;
}

}  // namespace

int explain(const ExplainOptions& options) {
  require_outputs({options.svg_file, options.trace_file},
                  {options.scenario.subject, options.scenario.rank_table});
  return report_on_scenario(
      options.scenario,
      [&](const Scenario& scenario, ProgressLine& progress) {
        return explain_call(options, scenario, progress);
      },
      print_explanation);
}

}  // namespace tutti::cli
