#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace tutti::core {

// Lets one of its callers through every 100 ms, or a multiple of that. Asking takes a few nanoseconds, and
// works across processes.
class RateLimiter {
 public:
  bool is_due(int slowdown = 1) {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    const std::int64_t now = time.tv_sec * 1'000'000'000 + time.tv_nsec;
    std::int64_t last = last_.load(std::memory_order_relaxed);
    // Containers may disagree about the time, hence the absolute value.
    return std::abs(now - last) >= kNanoseconds * slowdown &&
           last_.compare_exchange_strong(last, now, std::memory_order_relaxed);
  }

 private:
  static constexpr std::int64_t kNanoseconds = 100'000'000;

  std::atomic<std::int64_t> last_{0};
};

}  // namespace tutti::core
