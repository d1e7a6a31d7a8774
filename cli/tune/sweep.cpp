#include "cli/tune/sweep.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/common/outputs.hpp"
#include "cli/common/progress.hpp"
#include "cli/tune/ranking.hpp"
#include "cli/tune/trial_output.hpp"

namespace tutti::cli {
namespace {

// A spreadsheet would take text with such a beginning for a formula.
std::string csv_text(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

struct RunStatus {
  std::string status = "ok";
  std::string detail{};
  std::optional<double> metric{};
};

class SettingsSweep {
 public:
  explicit SettingsSweep(const SweepOptions& options)
      : options_(options), parser_(options), runner_(options.command, options.timeout_seconds) {
    for (Variant& variant : variants_of(options)) results_.push_back({std::move(variant)});
    require_outputs({options.csv_file});
  }

  int run() {
    bool goes_on = true;
    for (int turn = -options_.warmup; goes_on && turn < options_.repeats; ++turn) {
      // Each turn starts one further on, so that no setting always follows the same one.
      const std::size_t first = turn + options_.warmup;
      for (std::size_t index = 0; goes_on && index < results_.size(); ++index)
        if (VariantResult& result = results_[(first + index) % results_.size()]; result.fault.empty())
          goes_on = take_turn(result, turn, first * results_.size() + index);
    }
    progress_.hide();
    if (!results_.front().fault.empty()) refuse_baseline();
    Json report = ranking_of(results_, options_);
    report["interrupted"] = !goes_on;
    publish(report, print_ranking);
    return goes_on && !report["best"].is_null() ? kSuccess : kFailure;
  }

 private:
  // Says whether the sweep goes on.
  bool take_turn(VariantResult& result, int turn, std::size_t runs_behind) {
    progress_.show(
        fmt::format("{} of {}", turn < 0 ? "warm-up" : fmt::format("run {}", turn + 1), result.variant.name),
        runs_behind, results_.size() * (options_.warmup + options_.repeats));
    const TrialRun run = runner_.run(result.variant.variables);
    if (run.end == TrialRun::End::interrupted) return false;
    progress_.hide();
    const RunStatus outcome = evaluate(run);
    if (outcome.status != "ok") result.fault = fmt::format("{}: {}", outcome.status, outcome.detail);
    if (outcome.metric && result.fault.empty() && turn >= 0) result.metrics.push_back(*outcome.metric);

    const std::string label = turn < 0 ? "warm-up" : std::to_string(turn + 1);
    const std::string metric = outcome.metric ? fmt::format("{}", *outcome.metric) : "";
    write_row(fmt::format("{},{},{},{},{},{:.6f},{}\n", csv_text(result.variant.name),
                          csv_text(shell_assignments(result.variant.variables)), label, outcome.status,
                          metric, run.seconds, csv_text(outcome.detail)));
    return results_.front().fault.empty();
  }

  // The first run is the baseline's.
  RunStatus evaluate(const TrialRun& run) {
    if (run.end == TrialRun::End::timed_out) return {"timeout", run.cause};
    const std::vector<std::string_view> error_lines = core::split(run.errors, '\n');
    if (run.end == TrialRun::End::crashed)
      return {"crash",
              run.cause + (error_lines.empty()
                               ? ""
                               : ", after " + core::printable(std::string(error_lines.back()), 200))};
    const TrialOutput parsed = parser_.read(run);
    if (!parsed.metric)
      return {"no metric", parsed.metric_text.empty()
                               ? "--metric matches nothing in its output"
                               : fmt::format("--metric finds '{}', which is not one number",
                                             core::printable(parsed.metric_text, 60))};
    if (!reference_ && !options_.compared.empty() && parsed.compared.empty())
      return {"nothing to compare", "--compare selects nothing in its output"};
    if (!reference_ && !options_.compares_nothing && parsed.compared.empty())
      static_cast<void>(
          std::fputs("tutti: the command prints nothing to compare, so a setting that changes its results "
                     "would go unnoticed\n",
                     stderr));
    if (!reference_) reference_ = parsed;
    const std::string difference = options_.compares_nothing ? "" : difference_between(*reference_, parsed);
    return {difference.empty() ? "ok" : "changed output", difference, parsed.metric};
  }

  // An earlier file lasts until there is a run to replace it with.
  void write_row(const std::string& row) {
    if (options_.csv_file.empty()) return;
    if (!csv_.is_open()) {
      csv_.open(options_.csv_file);
      csv_ << "setting,variables,run,status,metric,seconds,detail\n";
    }
    if (!(csv_ << row << std::flush)) core::fail_system("write the CSV file");
  }

  [[noreturn]] void refuse_baseline() const {
    const std::string& fault = results_.front().fault;
    core::fail(TUTTI_SYSTEM_ERROR, "the baseline itself fails, so nothing can be judged ({}){}", fault,
               fault.starts_with("changed output")
                   ? "; select the part that must not change with --compare, or pass --no-compare"
                   : "");
  }

  const SweepOptions& options_;
  const OutputParser parser_;
  const TrialRunner runner_;
  std::vector<VariantResult> results_;
  std::optional<TrialOutput> reference_;
  std::ofstream csv_;
  ProgressLine progress_{ProgressLine::Pace::stepwise};
};

}  // namespace

int sweep_settings(const SweepOptions& options) {
  if (!options.metric.empty() && options.higher == options.lower)
    core::fail(TUTTI_INVALID_ARGUMENT, "say which way the metric is better, with --higher or --lower");
  return SettingsSweep(options).run();
}

}  // namespace tutti::cli
