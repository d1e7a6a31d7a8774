#include "host/event.hpp"

#include <array>
#include <utility>

#include "host/polling.hpp"

namespace tutti::compat {

using Clock = std::chrono::steady_clock;

struct Event::Record {
  Mark mark;
  std::shared_ptr<Clock::time_point> time;
  // Only for a record made during a capture.
  std::optional<Point> point;
  std::weak_ptr<Capture> capture;
};

// Of the calls before a record that is still to come.
class Event::FutureOutcome final : public Outcome {
 public:
  explicit FutureOutcome(std::shared_future<SharedRecord> record) : record_(std::move(record)) {}

  State state() const override {
    if (record_.wait_for(Clock::duration()) != std::future_status::ready) return {.is_done = false};
    return record_.get() ? record_.get()->mark.outcomes.state() : State();
  }
  void acknowledge() const override { record_.get()->mark.outcomes.failure_for_program(); }

 private:
  std::shared_future<SharedRecord> record_;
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
    if (stream.is_free())
      record->mark.outcomes = stream.unreported();
    else
      stream.submit([&](Queue& queue) {
        if (timed_) queue.stream().callback([time = record->time] { *time = Clock::now(); });
        record->mark = queue.end();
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
    return stream.submit([awaited = awaited_](Queue& queue) {
      queue.stream().callback([awaited] {
        if (const SharedRecord& record = awaited.get()) record->mark.wait();
      });
      queue.depend_on(std::make_shared<FutureOutcome>(awaited));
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
    branch.capture->invalidate();
    fail(Fault::capture_crossed, "a captured stream cannot wait for an event from outside its capture");
  }
  if (record->mark.event || !record->mark.outcomes.empty())
    stream.submit([&](Queue& queue) { queue.wait(record->mark); });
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
  if (!record) return;
  record->mark.wait();
  record->mark.outcomes.throw_failure();
}

bool Event::query() const {
  const SharedRecord record = latest_outside_capture();
  if (record && !record->mark.is_reached()) return answer_poll(false);
  if (record) record->mark.outcomes.throw_failure();
  return answer_poll(true);
}

std::optional<float> Event::milliseconds_between(const Event& start, const Event& stop) {
  const std::array records{start.latest_outside_capture(), stop.latest_outside_capture()};
  if (!start.timed_ || !stop.timed_ || !records[0] || !records[1])
    fail(Fault::bad_handle, "both events must have been made with timing, and recorded");
  if (!records[0]->mark.is_reached() || !records[1]->mark.is_reached()) return std::nullopt;
  for (const SharedRecord& record : records) record->mark.outcomes.throw_failure();
  return std::chrono::duration<float, std::milli>(*records[1]->time - *records[0]->time).count();
}

}  // namespace tutti::compat
