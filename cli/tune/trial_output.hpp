// What a sweep takes from a run's text: its metric, and the part that must not change.
#pragma once

#include <memory>

#include "tuning/trial_run.hpp"

namespace tutti::cli {

struct Reading {
  // Empty if the pattern finds no finite number.
  std::optional<double> metric;
  std::string metric_text;
  // Sorted, since the lines of several ranks come in any order.
  std::vector<std::string> compared;
};

class Pattern;

class Reader {
 public:
  // Refuses a malformed pattern.
  explicit Reader(const SweepOptions& options);
  ~Reader();

  Reading read(const TrialRun& run) const;

 private:
  // Null if not given.
  std::unique_ptr<Pattern> metric_;
  std::unique_ptr<Pattern> compared_;
};

// "prints 'a' where the baseline prints 'b'", or nothing.
std::string difference_between(const Reading& baseline, const Reading& other);

}  // namespace tutti::cli
