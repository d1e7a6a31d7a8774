#include <set>

#include "base/document.hpp"
#include "base/text.hpp"
#include "job/outputs.hpp"
#include "select/cost_model.hpp"
#include "workbench/influence.hpp"
#include "workbench/links.hpp"
#include "workbench/pictures.hpp"
#include "workbench/refusal.hpp"

namespace tutti::cli {
namespace {

using namespace core;

// Above this, lowering every family for all ranks takes minutes.
constexpr int kMostRanksForAllRivals = 128;

double simulate(std::span<const Plan> plans, const Geometry& geometry, const Scenario& scenario,
                Timeline* timeline = nullptr) {
  return simulate_nanoseconds({plans, scenario.topology, scenario.sizes, geometry},
                              scenario.tuning ? scenario.tuning->model : MachineModel{}, scenario.links,
                              timeline) /
         1e3;
}

Json quote_for(const Rival& rival, const Scenario& scenario, std::string remark) {
  const std::string obstacle = obstacle_to(rival, scenario);
  const auto geometry =
      fit(rival.plans.outline(), scenario.sizes.longest(), scenario.sizes.widening, scenario.topology);
  if (!obstacle.empty() || !geometry)
    return {{"plan", rival.name}, {"simulated_us", nullptr}, {"model_us", nullptr}, {"remark", obstacle}};
  if (drops_order(rival, scenario.demand, scenario.settings))
    remark = remark == "chosen" ? "chosen; changes the order of the sum" : "changes the order of the sum";
  return {{"plan", rival.name},
          {"simulated_us", simulate(rival.steps(scenario), *geometry, scenario)},
          {"model_us",
           estimate_nanoseconds(rival.plans.outline(), rival.traffic, *geometry, scenario.topology) / 1e3},
          {"remark", remark}};
}

Json candidates_beside(const Pick& pick, const Scenario& scenario, bool all) {
  std::vector<Json> quotes{quote_for(pick.rival, scenario, "chosen")};
  std::set seen{pick.rival.fingerprint()};
  const std::vector<Contender> listed = shortlist(scenario.demand.collective, scenario.topology, {});
  for (const Algorithm& algorithm : scenario.is_batch
                                        ? std::vector<Algorithm>{}
                                        : all_rivals(scenario.demand.collective, scenario.topology)) {
    const auto entry = std::ranges::find(listed, algorithm, &Contender::algorithm);
    const bool is_listed = entry != listed.end() && entry->least_bytes <= scenario.sizes.longest();
    if (!is_listed && !all) continue;
    try {
      for_each_route(algorithm, scenario.demand, scenario.topology, [&](const Rival& rival) {
        if (seen.insert(rival.fingerprint()).second)
          quotes.push_back(quote_for(rival, scenario, is_listed ? "" : "runs only if forced or tuned"));
      });
    } catch (const Error& error) {
      if (error.status() != TUTTI_UNSUPPORTED) throw;
      quotes.push_back({{"plan", algorithm.name()},
                        {"simulated_us", nullptr},
                        {"model_us", nullptr},
                        {"remark", "has too many steps"}});
    }
  }
  std::ranges::stable_sort(quotes, {}, [](const Json& quote) {
    return quote["simulated_us"].is_null() ? HUGE_VAL : quote["simulated_us"].get<double>();
  });
  return quotes;
}

std::string reason_for(const Pick& pick, const Scenario& scenario) {
  if (scenario.is_batch)
    return "each message goes straight to its peer, which is simulated as an uneven all-to-all";
  if (pick.authority != Authority::cost_model) return fmt::format("{} names it", chooser_of(pick, scenario));
  const bool minds_order =
      scenario.settings.reproducible != Reproducible::off && depends_on_order(scenario.demand);
  const bool was_forced =
      !parse_preferences(scenario.settings.algorithm)[static_cast<std::size_t>(scenario.demand.collective)]
           .is_open();
  return fmt::format("{}the cost model prices it lowest of those on its shortlist{}",
                     was_forced ? fmt::format("what {} names cannot serve this call, and ",
                                              scenario.settings.source_of("TUTTI_ALGO"))
                                : "",
                     minds_order ? " that keep the order of the sum" : "");
}

std::string machine_of(const Scenario& scenario) {
  const Topology& topology = scenario.topology;
  std::string text = fmt::format(
      "{}, {} for {} ranks", topology.one_machine ? "one machine" : "a machine for each host",
      topology.processors == 1 ? "one core" : fmt::format("{} cores", topology.processors), topology.ranks());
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

void print_explanation(const Json& report) {
  const auto text = [&](const char* key) { return report[key].get<std::string>(); };
  fmt::print("call      {} on {}\nmachine   {}\nchosen    {}\nbecause   {}\n\n", text("call"),
             text("topology"), text("machine"), text("plan"), text("reason"));
  if (report["settings"].empty()) fmt::print("No setting is in the environment.\n");
  for (const Json& setting : report["settings"])
    fmt::print("{}={}\n    {}\n", setting["variable"].get<std::string>(), printable(setting["value"], 200),
               setting["effect"].get<std::string>());
  const auto time = [](const Json& value) {
    return value.is_null() ? "-" : fmt::format("{:.2f}", value.get<double>());
  };
  fmt::print("\n{:>14}{:>16}  {}\n", "simulated us", "cost model us", "plan");
  for (const Json& quote : report["candidates"]) {
    const std::string remark = quote["remark"];
    fmt::print("{:>14}{:>16}  {}{}\n", time(quote["simulated_us"]), time(quote["model_us"]),
               quote["plan"].get<std::string>(), remark.empty() ? "" : fmt::format("  ({})", remark));
  }
  fmt::print("\nAll times are simulated, with {}.{}\n", text("calibration"),
             report["all_families"] ? "" : " --all adds the other families.");
}

int explain_call(const ExplainOptions& options, const Scenario& scenario) {
  const Pick pick = pick_for(scenario);
  const bool all = options.all || scenario.topology.ranks() <= kMostRanksForAllRivals;
  Timeline timeline;
  const double time = simulate(pick.rival.steps(scenario), pick.geometry, scenario, &timeline);
  const Json report{{"version", kReportVersion},
                    {"call", scenario.describe_call()},
                    {"topology", describe(scenario.topology)},
                    {"machine", machine_of(scenario)},
                    {"plan", pick.rival.name},
                    {"reason", reason_for(pick, scenario)},
                    {"simulated_us", time},
                    {"calibration", scenario.tuning ? "the costs in TUTTI_TUNING"
                                                    : "built-in costs; `tutti tune` measures this machine's"},
                    {"settings", influences_on(pick, scenario)},
                    {"all_families", all},
                    {"candidates", candidates_beside(pick, scenario, all)}};
  options.json ? print_json(report) : print_explanation(report);

  const Picture picture{
      fmt::format("{} on {}", scenario.describe_call(), describe(scenario.topology)),
      fmt::format("{}: {:.4g} µs, simulated. Shown: {} of {} ranks, {} of {} rounds.", pick.rival.name, time,
                  timeline.ranks, scenario.topology.ranks(), timeline.rounds, pick.geometry.rounds()),
      timeline, pick.rival.steps(scenario), scenario.topology.cluster};
  if (!options.svg_file.empty()) write_document(options.svg_file, to_svg(picture));
  if (!options.trace_file.empty()) write_document(options.trace_file, to_chrome_trace(picture));
  return kSuccess;
}

}  // namespace

int explain(const ExplainOptions& options) {
  require_outputs({options.svg_file, options.trace_file},
                  {options.scenario.subject, options.scenario.rank_table});
  return with_scenario(options.scenario, options.json,
                       [&](const Scenario& scenario) { return explain_call(options, scenario); });
}

}  // namespace tutti::cli
