#include "cli/tune/ranking.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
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

std::string percent_of(double part, double whole, bool signed_form) {
  if (whole == 0) return "-";
  return signed_form ? fmt::format("{:+.1f}%", 100 * part / std::abs(whole))
                     : fmt::format("{:.1f}%", 100 * std::abs(part / whole));
}

template <class Better>
void print_lead(const VariantResult& leader, const VariantResult& other, Better is_better) {
  const bool has_runs = std::min(leader.metrics.size(), other.metrics.size()) >= kLeastRunsToTell;
  const char* const verdict = !has_runs ? "may be noise: there are too few runs to tell"
                              : is_better(leader.metrics.back(), other.metrics.front())
                                  ? "is clear: each of its runs was better"
                                  : "is within the noise: their runs overlap";
  fmt::print("The lead of {} over {} {}.\n", core::printable(leader.variant.name, 200),
             core::printable(other.variant.name, 200), verdict);
}

}  // namespace

bool print_ranking(std::vector<VariantResult> results, const SweepOptions& options) {
  const auto is_better = [&](double one, double other) { return options.higher ? one > other : one < other; };
  const auto is_ranked = [](const VariantResult& result) {
    return result.fault.empty() && !result.metrics.empty();
  };
  for (VariantResult& result : results) std::ranges::sort(result.metrics, is_better);
  const VariantResult baseline = results.front();
  const std::span ranked(results.begin(), std::stable_partition(results.begin(), results.end(), is_ranked));
  std::ranges::stable_sort(ranked, is_better, median_of);

  constexpr std::string_view kRow = "{:>4}{:>13}{:>13}{:>9}{:>13}{:>6}  {}\n";
  fmt::print("{}, {} is better\n", options.metric.empty() ? "Wall time in seconds" : "The metric",
             options.higher ? "higher" : "lower");
  fmt::print(kRow, "#", "best", "median", "spread", "to baseline", "runs", "setting");
  for (int place = 0; const VariantResult& result : results) {
    const std::string name = core::printable(result.variant.name, 200);
    if (!is_ranked(result)) {
      fmt::print(kRow, "-", "-", "-", "-", "-", result.metrics.size(),
                 fmt::format("{}  ({})", name, result.fault.empty() ? "not run" : result.fault));
      continue;
    }
    const double median = median_of(result);
    fmt::print(
        kRow, ++place, fmt::format("{:.6g}", result.metrics.front()), fmt::format("{:.6g}", median),
        percent_of(result.metrics.back() - result.metrics.front(), median, false),
        is_ranked(baseline) ? percent_of(median - median_of(baseline), median_of(baseline), true) : "-",
        result.metrics.size(), name);
  }
  if (ranked.empty()) return false;

  fmt::print("\n");
  const VariantResult& leader = ranked.front();
  if (ranked.size() > 1) print_lead(leader, ranked[1], is_better);
  if (is_ranked(baseline) && leader.variant.name != baseline.variant.name &&
      ranked[1].variant.name != baseline.variant.name)
    print_lead(leader, baseline, is_better);
  if (options.compares_nothing) fmt::print("The outputs were not compared.\n");
  if (!options.metric.empty() && options.compared.empty() && !options.compares_nothing)
    fmt::print(
        "The metric's lines were not compared; if they hold results too, select those with --compare.\n");
  fmt::print("{}\n", leader.variant.variables.empty()
                         ? "# The baseline is best, so there is nothing to export."
                         : "export " + shell_assignments(leader.variant.variables));
  return true;
}

}  // namespace tutti::cli
