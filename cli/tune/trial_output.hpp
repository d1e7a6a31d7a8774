// What a sweep takes from a run's text: its metric, and the part that must not change.
#pragma once

#include <memory>

#include "cli/tune/trial_run.hpp"

namespace tutti::cli {

struct TrialOutput {
  // Empty if the pattern finds no finite number.
  std::optional<double> metric;
  std::string metric_text;
  // Sorted, since the lines of several ranks come in any order.
  std::vector<std::string> compared;
};

class Pattern;

class OutputParser {
 public:
  // Refuses a malformed pattern.
  explicit OutputParser(const SweepOptions& options);
  ~OutputParser();

  TrialOutput read(const TrialRun& run) const;

 private:
  // Null if not given.
  std::unique_ptr<Pattern> metric_;
  std::unique_ptr<Pattern> compared_;
};

// "prints 'a' where the baseline prints 'b'", or nothing.
std::string difference_between(const TrialOutput& baseline, const TrialOutput& other);

}  // namespace tutti::cli
