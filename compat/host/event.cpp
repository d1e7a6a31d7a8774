#include "host/event.hpp"

#include <array>
#include <utility>

namespace tutti::compat {

using Clock = std::chrono::steady_clock;

struct Event::Record {
  // Null if it was reached at once.
  std::shared_ptr<const tutti::Event> reached;
  std::shared_ptr<Clock::time_point> time;
  // Only for a record made during a capture.
  std::optional<Point> point;
  std::weak_ptr<Capture> capture;
};

Registry<Event>& events() {
  static auto* const registry = new Registry<Event>("event");
  return *registry;
}

Event::~Event() {
  if (awaited_.valid()) next_.set_value(nullptr);
}

void Event::record(Stream& stream) {
  const auto record = std::make_shared<Record>();
  if (const Branch branch = stream.branch(); branch.capture) {
    record->point = branch.capture->point_of(branch.index);
    record->capture = branch.capture;
  } else {
    record->time = std::make_shared<Clock::time_point>(Clock::now());
    if (!stream.is_free())
      stream.submit([&](const tutti::Stream& queue) {
        if (timed_) queue.callback([time = record->time] { *time = Clock::now(); });
        record->reached = end_of(queue);
      });
  }
  const std::lock_guard lock(mutex_);
  latest_ = std::exchange(resets_next_record_, false) ? nullptr : record;
  if (std::exchange(awaited_, {}).valid()) std::exchange(next_, {}).set_value(record);
}

void Event::reset() {
  const std::lock_guard lock(mutex_);
  latest_ = nullptr;
  // A reset that follows a wait takes effect only after the record that ends the wait.
  resets_next_record_ = awaited_.valid();
}

void Event::hold_up(Stream& stream) {
  std::unique_lock lock(mutex_);
  if (!latest_) {
    if (unrecorded_ == Unrecorded::is_reached) return;
    if (!awaited_.valid()) awaited_ = next_.get_future();
    return stream.call([awaited = awaited_] {
      if (const SharedRecord& record = awaited.get(); record && record->reached)
        tutti_event_wait(record->reached->get());
    });
  }
  const SharedRecord record = latest_;
  lock.unlock();

  if (record->point) {
    const auto capture = record->capture.lock();
    if (!capture)
      fail(Fault::bad_value, "the event was last recorded in a capture that has ended; record it again");
    return capture->wait(stream, *record->point);
  }
  if (const Branch branch = stream.branch(); branch.capture) {
    branch.capture->spoil();
    fail(Fault::capture_crossed, "a captured stream cannot wait for an event from outside its capture");
  }
  if (record->reached)
    stream.submit([&](const tutti::Stream& queue) { order_after(queue, record->reached); });
}

bool Event::is_recorded() const { return latest_outside_capture() != nullptr; }

Event::SharedRecord Event::latest_outside_capture() const {
  const std::lock_guard lock(mutex_);
  if (latest_ && latest_->point)
    fail(Fault::capture_forbids, "the event was last recorded in a capture; record it again");
  return latest_;
}

void Event::synchronize() const {
  const SharedRecord record = latest_outside_capture();
  if (record && record->reached) require_done_or_aborted(tutti_event_wait(record->reached->get()));
}

bool Event::query() const {
  const SharedRecord record = latest_outside_capture();
  int done = 1;
  if (record && record->reached) require_done_or_aborted(tutti_event_test(record->reached->get(), &done));
  return done != 0;
}

std::optional<float> Event::milliseconds_between(const Event& start, const Event& stop) {
  const std::array records{start.latest_outside_capture(), stop.latest_outside_capture()};
  if (!start.timed_ || !stop.timed_ || !records[0] || !records[1])
    fail(Fault::bad_handle, "both events must have been made with timing, and recorded");
  for (const SharedRecord& record : records) {
    int done = 1;
    if (record->reached) tutti_event_test(record->reached->get(), &done);
    if (done == 0) return std::nullopt;
  }
  return std::chrono::duration<float, std::milli>(*records[1]->time - *records[0]->time).count();
}

}  // namespace tutti::compat
