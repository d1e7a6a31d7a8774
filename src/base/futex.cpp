#include "base/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace tutti::core {

void Futex::sleep(std::uint32_t armed, Seconds longest) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(longest);
  const timespec limit{whole.count(),
                       std::chrono::duration_cast<std::chrono::nanoseconds>(longest - whole).count()};
  syscall(SYS_futex, &word_, FUTEX_WAIT, armed, &limit, nullptr, 0);
}

void Futex::wake() {
  std::uint32_t armed = word_.load(std::memory_order_relaxed) | kArmed;
  if (word_.compare_exchange_strong(armed, armed + 1, std::memory_order_acq_rel))
    syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace tutti::core
