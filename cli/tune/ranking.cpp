#include "cli/tune/ranking.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "base/text.hpp"

namespace tutti::cli {
namespace {

// Fewer runs of two equal settings fall apart by chance more than one time in ten.
constexpr std::size_t kLeastRunsToTell = 3;

// These take metrics that are sorted, best first.
double median_of(const VariantResult& result) {
  const std::vector<double>& metrics = result.metrics;
  return (metrics[(metrics.size() - 1) / 2] + metrics[metrics.size() / 2]) / 2;
}

bool is_ranked(const VariantResult& result) { return result.fault.empty() && !result.metrics.empty(); }

Json percent_of(double part, double whole) {
  return whole == 0 ? Json() : Json(100 * part / std::abs(whole));
}

Json row_of(const VariantResult& result, const VariantResult& baseline) {
  Json row{{"setting", result.variant.name},
           {"variables", result.variant.variables},
           {"runs", result.metrics.size()},
           {"best", nullptr},
           {"median", nullptr},
           {"spread_percent", nullptr},
           {"to_baseline_percent", nullptr},
           {"fault", nullptr}};
  if (!is_ranked(result)) {
    row["fault"] = result.fault.empty() ? "not run" : result.fault;
    return row;
  }
  const double middle = median_of(result);
  row["best"] = result.metrics.front();
  row["median"] = middle;
  row["spread_percent"] = percent_of(std::abs(result.metrics.back() - result.metrics.front()), middle);
  if (is_ranked(baseline))
    row["to_baseline_percent"] = percent_of(middle - median_of(baseline), median_of(baseline));
  return row;
}

constexpr auto kLeadVerdicts =
    std::to_array<core::Word<const char*>>({{"too few runs", "may be noise: there are too few runs to tell"},
                                            {"clear", "is clear: each of its runs was better"},
                                            {"noise", "is within the noise: their runs overlap"}});

template <class Better>
Json lead_of(const VariantResult& leader, const VariantResult& other, Better is_better) {
  const bool has_runs = std::min(leader.metrics.size(), other.metrics.size()) >= kLeastRunsToTell;
  return {{"leader", leader.variant.name},
          {"over", other.variant.name},
          {"verdict", !has_runs                                                 ? "too few runs"
                      : is_better(leader.metrics.back(), other.metrics.front()) ? "clear"
                                                                                : "noise"}};
}

std::string shown_name(const Json& name) { return core::printable(name.get<std::string>(), 200); }

void print_rows(const Json& rows) {
  constexpr std::string_view kRow = "{:>4}{:>13}{:>13}{:>9}{:>13}{:>6}  {}\n";
  const auto cell = [](const char* format, const Json& value) {
    return value.is_null() ? "-" : fmt::format(fmt::runtime(format), value.get<double>());
  };
  fmt::print(kRow, "#", "best", "median", "spread", "to baseline", "runs", "setting");
  for (int place = 0; const Json& row : rows) {
    const Json& fault = row["fault"];
    fmt::print(kRow, fault.is_null() ? std::to_string(++place) : "-", cell("{:.6g}", row["best"]),
               cell("{:.6g}", row["median"]), cell("{:.1f}%", row["spread_percent"]),
               cell("{:+.1f}%", row["to_baseline_percent"]), row["runs"].dump(),
               shown_name(row["setting"]) +
                   (fault.is_null() ? "" : fmt::format("  ({})", fault.get<std::string>())));
  }
}

}  // namespace

Json ranking_of(std::vector<VariantResult> results, const SweepOptions& options) {
  const auto is_better = [&](double one, double other) { return options.higher ? one > other : one < other; };
  for (VariantResult& result : results) std::ranges::sort(result.metrics, is_better);
  const VariantResult baseline = results.front();
  const std::span ranked(results.begin(), std::stable_partition(results.begin(), results.end(), is_ranked));
  std::ranges::stable_sort(ranked, is_better, median_of);

  Json rows = Json::array();
  for (const VariantResult& result : results) rows.push_back(row_of(result, baseline));
  Json leads = Json::array();
  if (ranked.size() > 1) {
    leads.push_back(lead_of(ranked[0], ranked[1], is_better));
    if (is_ranked(baseline) && ranked[0].variant.name != baseline.variant.name &&
        ranked[1].variant.name != baseline.variant.name)
      leads.push_back(lead_of(ranked[0], baseline, is_better));
  }
  return {{"metric", options.metric.empty() ? Json() : Json(options.metric)},
          {"higher_is_better", options.higher},
          {"compared", options.compares_nothing    ? "nothing"
                       : !options.compared.empty() ? "selection"
                       : options.metric.empty()    ? "all lines"
                                                   : "other lines"},
          {"results", rows},
          {"leads", leads},
          {"best", ranked.empty() ? Json() : Json(ranked[0].variant.name)}};
}

void print_ranking(const Json& report) {
  if (report["interrupted"].get<bool>()) fmt::print("Interrupted. These runs had finished:\n");
  fmt::print("{}, {} is better\n", report["metric"].is_null() ? "Wall time in seconds" : "The metric",
             report["higher_is_better"].get<bool>() ? "higher" : "lower");
  print_rows(report["results"]);
  if (report["best"].is_null()) return;

  fmt::print("\n");
  for (const Json& lead : report["leads"])
    fmt::print("The lead of {} over {} {}.\n", shown_name(lead["leader"]), shown_name(lead["over"]),
               core::look_up(kLeadVerdicts, lead["verdict"].get<std::string>()).value());
  if (report["compared"] == "nothing") fmt::print("The outputs were not compared.\n");
  if (report["compared"] == "other lines")
    fmt::print(
        "The metric's lines were not compared; if they hold results too, select those with --compare.\n");
  const auto variables = report["results"][0]["variables"].get<Assignments>();
  fmt::print("{}\n", variables.empty() ? "# The baseline is best, so there is nothing to export."
                                       : "export " + shell_assignments(variables));
}

}  // namespace tutti::cli
