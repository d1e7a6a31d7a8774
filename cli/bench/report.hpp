// The benchmarks' tables, and their JSON and CSV files. That of a collective has the columns of nccl-tests.
#pragma once

#include <optional>
#include <vector>

#include "cli/bench/bench.hpp"
#include "cli/bench/workload.hpp"

namespace tutti::cli {

struct Timing {
  double microseconds = 0;
  // Empty if not verified.
  std::optional<std::uint64_t> wrong;
};

struct Row {
  Task task;
  Timing out_of_place;
  // Empty where there is no such form.
  std::optional<Timing> in_place;
};

class Report {
 public:
  // Prints the heading.
  Report(const BenchOptions& options, int ranks);
  void add(const Row& row);
  // Prints the summary and writes the files.
  void finish() const;

 private:
  const BenchOptions& options_;
  int ranks_;
  std::vector<Row> rows_;
};

void report_proof(const std::string& plan, bool keeps_order);

void report_expert_heading(const ExpertBenchOptions& options, tutti_type type, int ranks);
// `bytes` are those of a rank's rows, there and back.
void report_expert_row(int tokens, std::size_t bytes, double microseconds, std::uint64_t wrong);

void report_decode_heading(const DecodeBenchOptions& options);
void report_decode_row(const DecodeBenchOptions& options, int ranks, double microseconds_per_token,
                       std::uint64_t wrong);

}  // namespace tutti::cli
