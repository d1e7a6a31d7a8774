// One of a rank's latest calls, in shared memory. Readers never hold up the writer.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

namespace tutti::core {

using Counter = std::atomic<std::uint64_t>;
static_assert(Counter::is_always_lock_free);

struct RecordedCall {
  // From 1.
  std::uint64_t sequence;
  std::uint64_t digest;
  std::uint64_t count;
  std::uint64_t details;
};

class CallRecord {
 public:
  // By the rank itself.
  void write(const RecordedCall& call) {
    sequence_.store(kBeingWritten, std::memory_order_release);
    fill(call);
  }

  // For a rank on another host, by any number of writers.
  void mirror(const RecordedCall& call) {
    std::uint64_t present = sequence_.load(std::memory_order_acquire);
    if (present < call.sequence &&
        sequence_.compare_exchange_strong(present, kBeingWritten, std::memory_order_acq_rel))
      fill(call);
  }

  // Empty unless it holds that call.
  std::optional<RecordedCall> read(std::uint64_t sequence) const {
    if (sequence == 0 || sequence_.load(std::memory_order_acquire) != sequence) return std::nullopt;
    const RecordedCall call{sequence, digest_.load(std::memory_order_acquire),
                            count_.load(std::memory_order_acquire), details_.load(std::memory_order_acquire)};
    if (sequence_.load(std::memory_order_acquire) != sequence) return std::nullopt;
    return call;
  }

 private:
  static constexpr std::uint64_t kBeingWritten = UINT64_MAX;

  void fill(const RecordedCall& call) {
    digest_.store(call.digest, std::memory_order_release);
    count_.store(call.count, std::memory_order_release);
    details_.store(call.details, std::memory_order_release);
    sequence_.store(call.sequence, std::memory_order_release);
  }

  Counter sequence_;
  Counter digest_;
  Counter count_;
  Counter details_;
};

}  // namespace tutti::core
