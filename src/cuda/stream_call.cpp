#include "cuda/stream_call.hpp"

namespace tutti::core::cuda {

StreamCall::~StreamCall() {
  if (!feed_ || comm_->watchdog.is_sound()) return;
  if (const auto error = comm_->watchdog.known_error()) feed_->note_failure(*error);
}

void StreamCall::leave_feed() {
  if (!last_mark_) last_mark_ = feed_->leave();
}

Operation* StreamCall::part() {
  if (!feed_) return nullptr;
  Operation* const host = has_finished_ || is_held_back_ ? nullptr : host_part();
  return host != nullptr ? host : &stream_wait_;
}

Progress StreamCall::progress() try {
  const Progress progress = has_finished_ ? Progress::blocked : advance();
  if (progress == Progress::done) {
    has_finished_ = true;
    leave_feed();
  }
  if (!is_queued_ && (last_mark_ || progress == Progress::blocked)) {
    is_held_back_ = !feed_->flush();
    is_queued_ = last_mark_ && !is_held_back_;
    if (is_held_back_) keep_looking();
  }
  const std::uint64_t pages = feed_->pages_run();
  if (!has_host_work() && pages >= last_mark_) return Progress::done;
  // Collectives that only wait for their streams end in their order.
  if (!has_host_work() && stream_wait_.has_flags()) stand_in({comm_.get()});
  const std::uint64_t now = pages + stream_wait_.own_stamp();
  return std::exchange(seen_, now) != now || progress != Progress::blocked ? Progress::advanced
                                                                           : Progress::blocked;
} catch (...) {
  comm_->watchdog.fail_with_current_error();
}

}  // namespace tutti::core::cuda
