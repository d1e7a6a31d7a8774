#include "cli/bench/report.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/document.hpp"
#include "cli/common/printing.hpp"
#include "cli/common/task.hpp"

namespace tutti::cli {
namespace {

using core::Collective;

constexpr int kFormatVersion = 1;

std::string_view operation_of(const Task& task) {
  return task.ring ? "sendrecv" : core::meaning_of(task.collective).name;
}
int root_of(const Task& task) { return core::meaning_of(task.collective).rooted() ? task.root : -1; }

// GB/s.
double algorithm_bandwidth(const Task& task, const Timing& timing) {
  return static_cast<double>(task.bytes()) / timing.microseconds / 1e3;
}

// Scaled by the share of the data that each rank must send, so that rank counts can be compared.
double bus_bandwidth(const Task& task, const Timing& timing) {
  const double remote_share = (task.ranks - 1.0) / task.ranks;
  const bool all_reduce = task.collective == Collective::all_reduce && !task.ring;
  const double factor = all_reduce                                      ? 2 * remote_share
                        : core::meaning_of(task.collective).sliceable() ? 1
                                                                        : remote_share;
  return algorithm_bandwidth(task, timing) * factor;
}

std::string columns(const Task& task, const std::optional<Timing>& timing) {
  if (!timing) return fmt::format("  {0:>7}  {0:>6}  {0:>6}  {0:>6}", "N/A");
  const int decimals = timing->microseconds < 100 ? 2 : timing->microseconds < 10'000 ? 1 : 0;
  return fmt::format("  {:7.{}f}  {:6.2f}  {:6.2f}  {:>6}", timing->microseconds, decimals,
                     algorithm_bandwidth(task, *timing), bus_bandwidth(task, *timing),
                     timing->wrong ? std::to_string(*timing->wrong) : "N/A");
}

// One flat record for each timing, the same in the JSON and the CSV.
Json records_of(const std::vector<Row>& rows) {
  Json records = Json::array();
  const auto add = [&](const Task& task, bool in_place, const Timing& timing) {
    records.push_back({{"operation", operation_of(task)},
                       {"ranks", task.ranks},
                       {"size", task.bytes()},
                       {"count", task.count},
                       {"type", type_label(task)},
                       {"redop", op_label(task)},
                       {"root", root_of(task)},
                       {"in_place", in_place},
                       {"time_us", timing.microseconds},
                       {"algbw_gbs", algorithm_bandwidth(task, timing)},
                       {"busbw_gbs", bus_bandwidth(task, timing)},
                       {"wrong", timing.wrong ? Json(*timing.wrong) : Json()}});
  };
  for (const Row& row : rows) {
    add(row.task, false, row.out_of_place);
    if (row.in_place) add(row.task, true, *row.in_place);
  }
  return records;
}

// Every text in a record is one of this program's own labels, so none needs quoting.
std::string to_csv(const Json& records) {
  std::vector<std::string> fields;
  for (const auto& item : records.front().items()) fields.push_back(item.key());
  std::string text = fmt::format("{}\n", fmt::join(fields, ","));
  for (const Json& record : records) {
    fields.clear();
    for (const Json& value : record)
      fields.push_back(value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump());
    text += fmt::format("{}\n", fmt::join(fields, ","));
  }
  return text;
}

}  // namespace

Report::Report(const BenchOptions& options, int ranks) : options_(options), ranks_(ranks) {
  record({{"tutti", tutti_version()},
          {"operation", options.operation},
          {"ranks", ranks},
          {"warmup_iterations", options.warmup},
          {"iterations", options.iterations}});
  constexpr std::string_view kHeading =
      "#{0:>11}  {1:>12}  {2:>8}  {3:>6}  {4:>6}  {5:>7}  {6:>6}  {7:>6}  {8:>6}  {5:>7}  {6:>6}  {7:>6}  "
      "{8:>6}\n";
  print_text(
      fmt::format(
          "# tutti {} {}: {} ranks, {} warm-up and {} timed iterations, inputs rewritten before each\n#\n",
          tutti_version(), options.operation, ranks, options.warmup, options.iterations) +
      fmt::format("#{:51}{:^33}{:>20}\n", "", "out-of-place", "in-place") +
      fmt::format(kHeading, "size", "count", "type", "redop", "root", "time", "algbw", "busbw", "#wrong") +
      fmt::format(kHeading, "(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", ""));
}

void Report::add(const Row& row) {
  rows_.push_back(row);
  const Task& task = row.task;
  if (reports_json()) return record({{"results", records_of({row})}});
  print_text(fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}\n", task.bytes(), task.count, type_label(task),
                         op_label(task), root_of(task), columns(task, row.out_of_place),
                         columns(task, row.in_place)));
}

void Report::finish() const {
  const Json records = records_of(rows_);
  std::uint64_t wrong = 0;
  double bandwidth = 0;
  for (const Json& timing : records) {
    wrong += timing["wrong"].is_null() ? 0 : timing["wrong"].get<std::uint64_t>();
    bandwidth += timing["busbw_gbs"].get<double>() / static_cast<double>(records.size());
  }
  record({{"wrong", options_.check == 0 ? Json() : Json(wrong)}, {"mean_busbw_gbs", bandwidth}});
  print_text(fmt::format(
      "# Out of bounds values : {}\n# Avg bus bandwidth    : {:g}\n",
      options_.check == 0 ? "not checked" : fmt::format("{} {}", wrong, wrong == 0 ? "OK" : "FAILED"),
      bandwidth));

  const Json document{{"version", kFormatVersion},
                      {"tutti", tutti_version()},
                      {"ranks", ranks_},
                      {"iterations", options_.iterations},
                      {"results", records}};
  if (!options_.json_file.empty()) core::write_document(options_.json_file, document.dump(2) + "\n");
  if (!options_.csv_file.empty()) core::write_document(options_.csv_file, to_csv(records));
}

void report_proof(const std::string& plan, bool keeps_order) {
  record({{"plan", plan}, {"reproducible_order", keeps_order}});
  print_text(fmt::format("# the plan '{}' is proved{}\n", plan,
                         keeps_order ? "" : "; its order of sums is not the reproducible one"));
}

void report_expert_heading(const ExpertBenchOptions& options, tutti_type type, int ranks) {
  record({{"ranks", ranks},
          {"presum", options.presum},
          {"top_k", options.top_k},
          {"experts", options.experts},
          {"hidden", options.hidden},
          {"type", core::kTypes[type].name}});
  print_text(fmt::format(
      "# dispatch, experts and combine{} on {} ranks: top {} of {} experts, {} columns of {}\n"
      "#{:>9}{:>13}{:>13}{:>12}{:>8}\n",
      options.presum ? " with pre-summing" : "", ranks, options.top_k, options.experts, options.hidden,
      core::kTypes[type].name, "tokens", "time (us)", "us/token", "rows GB/s", "#wrong"));
}

void report_expert_row(int tokens, std::size_t bytes, double microseconds, std::uint64_t wrong) {
  const double per_token = microseconds / tokens;
  const double rate = static_cast<double>(bytes) / microseconds / 1e3;
  record_in("results", {{"tokens", tokens},
                        {"time_us", microseconds},
                        {"us_per_token", per_token},
                        {"rows_gbs", rate},
                        {"wrong", wrong}});
  print_text(
      fmt::format("{:>10}{:>13.1f}{:>13.2f}{:>12.2f}{:>8}\n", tokens, microseconds, per_token, rate, wrong));
}

void report_decode_heading(const DecodeBenchOptions& options) {
  record({{"calls", options.calls}, {"size", options.bytes}, {"type", "bf16"}});
  print_text(fmt::format("# {} bf16 all-reduces of {} bytes for each token\n#{:>7}{:>12}{:>12}{:>16}{:>8}\n",
                         options.calls, options.bytes, "ranks", "us/call", "ms/token", "most tokens/s",
                         "#wrong"));
}

void report_decode_row(const DecodeBenchOptions& options, int ranks, double microseconds_per_token,
                       std::uint64_t wrong) {
  const double per_call = microseconds_per_token / options.calls;
  const double milliseconds = microseconds_per_token / 1e3;
  const double rate = 1e6 / microseconds_per_token;
  record_in("results", {{"ranks", ranks},
                        {"us_per_call", per_call},
                        {"ms_per_token", milliseconds},
                        {"most_tokens_per_second", rate},
                        {"wrong", wrong}});
  print_text(
      fmt::format("{:>8}{:>12.2f}{:>12.3f}{:>16.0f}{:>8}\n", ranks, per_call, milliseconds, rate, wrong));
}

}  // namespace tutti::cli
