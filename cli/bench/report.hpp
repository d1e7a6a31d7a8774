// The benchmark's table, in the columns of nccl-tests, and its JSON and CSV files.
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

}  // namespace tutti::cli
