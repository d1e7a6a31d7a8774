#include "progress/task.hpp"

#include <utility>

#include "progress/work_queue.hpp"

namespace tutti::core {
namespace {

// The clock's type could not hold a deadline much further off.
constexpr Seconds kAsGoodAsForever{1e9};

}  // namespace

void require_own_stream(const ProcessMark& mark) {
  if (mark.inherited())
    fail(TUTTI_INVALID_ARGUMENT, "the stream belongs to the parent of this forked process; make a new one");
}

bool Task::test() {
  require_own_stream(mark_);
  if (!has_ended()) queue_->is_idle(true);
  return result();
}

bool Task::wait_for(Seconds longest) {
  if (!(longest.count() >= 0))
    fail(TUTTI_INVALID_ARGUMENT, "the time to wait is {} s; it must not be negative", longest.count());
  if (is_done()) return result();
  return wait_until(longest >= kAsGoodAsForever ? Clock::time_point::max()
                                                : Clock::now() + std::chrono::ceil<Clock::duration>(longest));
}

bool Task::wait_until(Clock::time_point deadline, const WorkQueue* dependent) {
  require_own_stream(mark_);
  if (!has_ended()) queue_->await(*this, deadline, dependent);
  return result();
}

Progress Task::advance() noexcept try {
  const Progress progress = error_ ? Progress::done : operation_->progress();
  has_moved_ |= progress != Progress::blocked;
  return progress;
} catch (...) {
  error_ = current_error();
  return Progress::done;
}

Progress Task::progress() {
  const Progress progress = advance();
  if (progress == Progress::done) queue_->finish(*this);
  return progress;
}

void Task::inspect(Seconds stalled) {
  if (std::exchange(has_moved_, false)) {
    stall_.emplace();
    stalled_before_ = stalled;
  }
  const Awaiter outer = std::exchange(awaiter_of_inspected_work, queue_->awaiter_of(*this));
  try {
    if (!error_) operation_->inspect(stalled_before_ + stall_->elapsed());
  } catch (...) {
    error_ = current_error();
  }
  awaiter_of_inspected_work = outer;
}

}  // namespace tutti::core
