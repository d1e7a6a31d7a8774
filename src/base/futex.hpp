#pragma once

#include <atomic>
#include <cstdint>

#include "base/settings.hpp"

namespace tutti::core {

// A futex that costs the notifier one cached load while nobody sleeps. It works across processes.
//
// The notifier pays for no fence, so a notification may be lost if it coincides with arm(). A sleeper
// therefore keeps its first nap after arming short; by then the notifier's stores are visible.
class Futex {
 public:
  [[gnu::always_inline]] void notify() {
    if ((word_.load(std::memory_order_relaxed) & kArmed) != 0) [[unlikely]]
      wake();
  }

  // Look at the condition once more between this and sleep().
  std::uint32_t arm() { return word_.fetch_or(kArmed, std::memory_order_acq_rel) | kArmed; }
  void sleep(std::uint32_t armed, Seconds longest);

 private:
  static constexpr std::uint32_t kArmed = 1;

  [[gnu::cold]] void wake();

  std::atomic<std::uint32_t> word_{0};
};

}  // namespace tutti::core
