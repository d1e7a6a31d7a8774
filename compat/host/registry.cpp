#include "host/registry.hpp"

#include <atomic>

namespace tutti::compat {
namespace {

constexpr std::uintptr_t kHandleStep = 16;
constexpr std::uintptr_t kFirstHandle = kHandleStep << 12;

std::atomic<std::uintptr_t> next_handle{kFirstHandle};

struct OwnHandles {
  std::uintptr_t first = next_handle.load(std::memory_order_relaxed);
};

}  // namespace

void* new_handle() {
  of_this_process<OwnHandles>();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nobody follows it.
  return reinterpret_cast<void*>(next_handle.fetch_add(kHandleStep, std::memory_order_relaxed));
}

bool is_inherited(const void* handle) {
  const auto value = reinterpret_cast<std::uintptr_t>(handle);
  return value >= kFirstHandle && value < of_this_process<OwnHandles>().first;
}

}  // namespace tutti::compat
