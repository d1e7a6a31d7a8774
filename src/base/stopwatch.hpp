#pragma once

#include <utility>

#include "base/settings.hpp"

namespace tutti::core {

// Measures a wait without the time for which the process was suspended, perhaps with all its peers. A wait
// reads it many times a second, so a long gap between two readings is a suspension.
class Stopwatch {
 public:
  explicit Stopwatch(Clock::time_point start = Clock::now()) : read_at_(start) {}

  Seconds elapsed() {
    const Clock::time_point now = Clock::now();
    const Seconds gap = now - std::exchange(read_at_, now);
    if (gap < kSuspension) return elapsed_ += gap;
    // One gap after another is no suspension, but a wait that blocks in someone else's code.
    if (elapsed_ - at_latest_gap_ < kShortestRun) elapsed_ += gap;
    return at_latest_gap_ = elapsed_;
  }

 private:
  static constexpr Seconds kSuspension{0.5};
  static constexpr Seconds kShortestRun{0.01};

  Clock::time_point read_at_;
  Seconds elapsed_{};
  Seconds at_latest_gap_ = -kSuspension;
};

}  // namespace tutti::core
