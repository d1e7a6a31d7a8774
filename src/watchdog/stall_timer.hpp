// The part of a call that tells others who holds it up, and that ends it with a culprit when time runs out.
#pragma once

#include <functional>

#include "base/wait.hpp"
#include "watchdog/watchdog.hpp"

namespace tutti::core {

class StallTimer {
 public:
  // A call that pairs up with one call of one peer may be posted long before that, and so times out only
  // while a thread waits for it.
  enum class Deadline : std::uint8_t { always, while_awaited };

  explicit StallTimer(Deadline deadline = Deadline::always) : deadline_(deadline) {}
  StallTimer(const StallTimer&) = delete;
  StallTimer& operator=(const StallTimer&) = delete;
  ~StallTimer() {
    if (stall_) [[unlikely]]
      stall_->wait_table->withdraw(stall_->id);
  }

  // Whether the call is such a one, and no thread waits for it. If its peer leaves in good order, it then
  // fails alone: other ranks may still be finishing their last calls.
  bool is_only_posted() const {
    return deadline_ == Deadline::while_awaited && awaiter_of_inspected_work.kind != Awaiter::Kind::a_thread;
  }
  // For every inspection. Short waits cost nothing.
  void keep(Watchdog& watchdog, Seconds stalled, Seconds timeout,
            const std::function<StallCause()>& stall_cause);

 private:
  struct Stall {
    WaitTable* wait_table;
    std::uint64_t id;
    Clock::time_point since;
    std::uint64_t ping;
    // These are lengths of the stall.
    Seconds pinged_at;
    Seconds posted_at;
  };

  Deadline deadline_;
  std::optional<Stall> stall_;
};

}  // namespace tutti::core
