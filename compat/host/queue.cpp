#include "host/queue.hpp"

namespace tutti::compat {
namespace {

// Any other status is that of a call, which its outcome gives.
void require_waited(tutti_status status) {
  if (status == TUTTI_INVALID_ARGUMENT || status == TUTTI_INTERRUPTED) require_ok(status);
}

}  // namespace

bool Mark::is_reached() const {
  int done = 1;
  if (event) require_waited(tutti_event_test(event->get(), &done));
  return done != 0;
}

void Mark::wait() const {
  if (event) require_waited(tutti_event_wait(event->get()));
}

void Queue::call(std::function<void()> function) const {
  stream_.callback([device = device_, function = std::move(function)] {
    served_device() = device;
    function();
  });
}

void Queue::call_and_check(std::function<void()> function) {
  const std::lock_guard lock(mutex_);
  const auto outcome = FunctionOutcome::after(latest_function_.get());
  call([outcome, function = std::move(function)] { outcome->run(function); });
  latest_function_ = outcome;
  outcomes_.add(outcome);
}

void Queue::depend_on(std::shared_ptr<const Outcome> outcome) {
  const std::lock_guard lock(mutex_);
  outcomes_.add(std::move(outcome));
}

void Queue::depend_on(const Outcomes& outcomes, Outcomes::Link link) {
  if (outcomes.empty()) return;
  const std::lock_guard lock(mutex_);
  outcomes_.add(outcomes, link);
}

Outcomes Queue::outcomes() const {
  const std::lock_guard lock(mutex_);
  return outcomes_;
}

Outcomes Queue::unreported() const {
  const std::lock_guard lock(mutex_);
  return outcomes_.unreported();
}

Mark Queue::end() const {
  Mark mark{std::make_shared<const tutti::Event>(), unreported()};
  stream_.record(*mark.event);
  return mark;
}

void Queue::wait(const Mark& mark, Outcomes::Link link) {
  if (mark.event) stream_.wait(*mark.event);
  depend_on(mark.outcomes, link);
}

void Queue::report(const Outcomes& finished) {
  const std::optional<Failure> failure = finished.failure_for_program();
  const std::lock_guard lock(mutex_);
  outcomes_.remove_as_reported(finished);
  if (failure) throw Failure(*failure);
}

void Queue::synchronize() {
  report_after([&] {
    require_waited(tutti_stream_synchronize(stream_.get()));
    return true;
  });
}

}  // namespace tutti::compat
