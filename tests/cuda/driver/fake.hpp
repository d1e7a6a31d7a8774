// A libcuda.so.1 for the processor, which takes the harshest reading of the driver's manual:
// - the host crashes if it touches device memory, and a stream checks every access against its allocation;
// - all streams of a device share one hardware queue. A wait for a word holds up everything behind it, and so
//   does work whose stream is still busy. A running kernel does not, but only so many blocks run at once;
// - a stream takes only so much work, after which the caller waits;
// - the legacy stream keeps an order with all blocking ones, and each thread has a default stream of its own;
// - all memory counts in full from its allocation on, and the default pool keeps none;
// - freeing waits for the device, locks out queries meanwhile, and ends the process if another still has the
//   memory open.
//
// FAKE_CUDA is a list of words that change it, TUTTI_HOST_DEVICES counts the devices, and it follows
// CUDA_LAUNCH_BLOCKING.
// - `own_queues` gives each stream a queue.
// - `reorders` runs the latest work first, unless streams or events order it. A wait still holds the queue.
// - `allocations_wait` makes allocating, pinning and importing wait for the device.
// - `little_memory` leaves 256 MiB on the devices, and as much to pin.
// - `no_peers` refuses all sharing of memory, and `no_pools` all allocation in a stream's order.
// - `reads_kernels` needs the kernels' file to exist.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "program_calls.hpp"
#include "usage.hpp"

namespace tutti::fake {

using namespace core::cuda;

#pragma GCC visibility push(default)
extern "C" {
#define TUTTI_DECLARE(member, symbol, ...) Result symbol(__VA_ARGS__);
TUTTI_FOR_EACH_DRIVER_FUNCTION(TUTTI_DECLARE)
TUTTI_FOR_EACH_PROGRAM_FUNCTION(TUTTI_DECLARE)
#undef TUTTI_DECLARE
test::Usage* fake_cuda_usage();
}
#pragma GCC visibility pop

// Thrown, and returned to the caller as a number.
enum class Refusal : int {  // NOLINT(performance-enum-size)
  invalid_value = 1,
  out_of_memory = 2,
  no_device = 100,
  invalid_device = 101,
  invalid_context = 201,
  no_peer_access = 217,
  file_not_found = 301,
  invalid_handle = 400,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  peer_access_already_enabled = 704,
  already_registered = 712,
  not_registered = 713,
  not_supported = 801,
  capture_unsupported = 900,
};

inline void require(bool condition, Refusal refusal) {
  if (!condition) throw refusal;  // NOLINT(*-throw-by-value-catch-by-reference,*-exception-baseclass)
}

template <class Body>
Result answer(Body body) noexcept {
  try {
    body();
    return Result::success;
  } catch (Refusal refusal) {
    return static_cast<Result>(refusal);
  } catch (...) {
    return Result::out_of_memory;
  }
}

bool is_set(std::string_view word);

inline constexpr int kMultiprocessors = 10;
inline constexpr unsigned kResidentBlocks = 2 * kMultiprocessors;

// A thread that polls yields so often before it naps.
inline constexpr int kYields = 100;
inline std::chrono::microseconds nap_after(int attempts) {
  return std::chrono::microseconds(std::min(attempts, 2000));
}

// A primary context.
struct Device {
  int ordinal = 0;
  // After a bad access nothing runs any more.
  std::atomic<bool> has_crashed{false};
  std::atomic<std::uint64_t> peers{0};
  std::mutex freeing;
};

// Refuses a thread that has none, and one that has crashed.
Device& current_device();
// For calls that a capture in the global mode forbids to threads that are not relaxed.
void require_no_capture();
void synchronize(const Device& device);

enum class Advance : std::uint8_t { none, some, ended };

struct Work {
  // Returns where it would have to wait.
  std::function<Advance(const Device&)> resume;
  unsigned blocks = 0;
  bool holds_queue = false;
};

void enqueue(StreamHandle stream, Work work);
// For work that never waits.
void enqueue_whole(StreamHandle stream, std::function<void(const Device&)> work);
// Adds to Usage::bus_bytes if the address is one of host memory.
void count_access(DeviceAddress address, std::size_t bytes);

// Where the host may touch these bytes on the device's behalf. Refuses what the device could not reach.
std::byte* resolve(const Device& device, DeviceAddress address, std::size_t bytes);

}  // namespace tutti::fake
