#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "base/wait.hpp"
#include "progress/look.hpp"

namespace tutti::core {

// Lets calls run one at a time, in the order in which they were made, whichever threads and streams run them.
class Sequencer {
 public:
  std::uint64_t take_ticket() { return next_.fetch_add(1, std::memory_order_relaxed); }
  bool is_up(std::uint64_t ticket) const { return clock_.load(std::memory_order_acquire) == 2 * ticket; }
  void begin(std::uint64_t ticket) { clock_.store(2 * ticket + 1, std::memory_order_relaxed); }
  [[gnu::always_inline]] void end(std::uint64_t ticket) {
    clock_.store(2 * ticket + 2, std::memory_order_release);
    futex_.notify();
  }

  // Grows when a call begins and when it ends, so it is odd while one runs.
  std::uint64_t clock() const { return clock_.load(std::memory_order_relaxed); }
  bool is_busy() const { return clock() % 2 != 0; }
  std::uint64_t issued() const { return next_.load(std::memory_order_relaxed); }
  bool has_unfinished() const { return issued() > clock() / 2; }
  Futex& futex() { return futex_; }

 private:
  std::atomic<std::uint64_t> next_{0};
  std::atomic<std::uint64_t> clock_{0};
  Futex futex_;
};

// A call's place in the queue.
struct Ticket {
  void take(Sequencer& sequencer) { number = sequencer.take_ticket(); }
  // Says whether the calls ahead have moved.
  Progress await(const Sequencer& sequencer) {
    stand_in({&sequencer});
    const std::uint64_t clock = sequencer.clock();
    return std::exchange(seen_clock, clock) == clock ? Progress::blocked : Progress::advanced;
  }

  std::uint64_t number = 0;
  std::uint64_t seen_clock = 0;
};

}  // namespace tutti::core
