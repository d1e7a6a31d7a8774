// What a process has asked of the fake driver.
#pragma once

#include <atomic>
#include <cstddef>

namespace tutti::test {

struct Usage {
  // All that was put on streams.
  std::atomic<std::size_t> operations{0};
  // What the device has read or written of host memory in copies.
  std::atomic<std::size_t> bus_bytes{0};
  // Allocations in a stream's order whose pool would not have kept the memory from an earlier one.
  std::atomic<std::size_t> unpooled_allocations{0};
  // These two are what is held now.
  std::atomic<std::size_t> device_bytes{0};
  std::atomic<std::size_t> pinned_bytes{0};
};

}  // namespace tutti::test
