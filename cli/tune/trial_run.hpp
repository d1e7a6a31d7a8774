// Runs a user's command once, to its end, and leaves none of its processes behind.
#pragma once

#include <csignal>

#include "cli/tune/variants.hpp"

namespace tutti::cli {

struct TrialRun {
  enum class End : std::uint8_t { finished, crashed, timed_out, interrupted };

  End end;
  // Of a crash or a timeout.
  std::string cause;
  double seconds;
  std::string output;
  std::string errors;
};

// While one exists, INT, TERM and HUP only end the current run.
class TrialRunner {
 public:
  TrialRunner(std::vector<std::string> command, double timeout_seconds);
  TrialRun run(const Assignments& variables) const;

 private:
  std::vector<std::string> command_;
  double timeout_seconds_;
  sigset_t watched_{};
  sigset_t original_mask_{};
};

}  // namespace tutti::cli
