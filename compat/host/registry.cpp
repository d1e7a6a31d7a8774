#include "host/registry.hpp"

#include <atomic>

namespace tutti::compat {

void* new_handle() {
  constexpr std::uintptr_t kStep = 16;
  static std::atomic<std::uintptr_t> next{kStep << 12};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nobody follows it.
  return reinterpret_cast<void*>(next.fetch_add(kStep, std::memory_order_relaxed));
}

}  // namespace tutti::compat
