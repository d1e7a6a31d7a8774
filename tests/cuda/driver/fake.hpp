// A libcuda.so.1 on the host runtime, which is stricter than a GPU wherever that finds faults:
// - the host crashes if it touches device memory, and a stream checks every access against its allocation;
// - all streams of a device share one hardware queue, so a wait holds up everything behind it;
// - freeing waits for that queue, locks out queries meanwhile, and ends the process if another still has the
// memory open.
//
// FAKE_CUDA is a list of words that change it: `own_queues` gives each stream a queue, `no_peers` refuses all
// sharing of memory, and `reads_kernels` needs the kernels' file to exist. TUTTI_HOST_DEVICES counts the
// devices.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "program_calls.hpp"

namespace tutti::fake {

using namespace core::cuda;

#pragma GCC visibility push(default)
extern "C" {
#define TUTTI_DECLARE(member, symbol, ...) Result symbol(__VA_ARGS__);
TUTTI_FOR_EACH_DRIVER_FUNCTION(TUTTI_DECLARE)
TUTTI_FOR_EACH_PROGRAM_FUNCTION(TUTTI_DECLARE)
#undef TUTTI_DECLARE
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
void enqueue(StreamHandle stream, std::function<void(const Device&)> work);

// Where the host may touch these bytes on the device's behalf. Refuses what the device could not reach.
std::byte* resolve(const Device& device, DeviceAddress address, std::size_t bytes);

}  // namespace tutti::fake
