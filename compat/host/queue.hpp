// One of the library's streams, with the outcomes of the calls that its work depends on. The library keeps
// only a stream's first error, which may be an abort, and passes none on without a wait.
#pragma once

#include <functional>
#include <mutex>

#include "host/devices.hpp"
#include "host/outcome.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// A point in a queue.
struct Mark {
  bool is_reached() const;
  void wait() const;

  // Null if it was reached at once.
  std::shared_ptr<const tutti::Event> event{};
  // Of the calls before it.
  Outcomes outcomes{};
};

class Queue {
 public:
  explicit Queue(Device device) : device_(device) {}

  Device device() const { return device_; }
  const tutti::Stream& stream() const { return stream_; }
  bool is_idle() const { return compat::is_idle(stream_); }

  // Runs on the stream's thread.
  void call(std::function<void()> function) const;
  // The same for work that may throw a failure. Such work is skipped from then until the program is told.
  void call_and_check(std::function<void()> function);

  // For work that has been enqueued.
  void depend_on(std::shared_ptr<const Outcome> outcome);
  void depend_on(const Outcomes& outcomes, Outcomes::Link link);
  Outcomes unreported() const;

  Mark end() const;
  // Later work waits for the mark, and shares its failures.
  void wait(const Mark& mark, Outcomes::Link link = Outcomes::Link::stated);

  // `wait` says whether the work so far is done. If so, this throws its first failure, once.
  template <class Wait>
  bool report_after(Wait wait) {
    const Outcomes so_far = outcomes();
    if (!wait()) return false;
    report(so_far);
    return true;
  }
  void synchronize();

 private:
  Outcomes outcomes() const;
  void report(const Outcomes& finished);

  const Device device_;
  const tutti::Stream stream_;
  mutable std::mutex mutex_;
  Outcomes outcomes_;
  std::shared_ptr<const FunctionOutcome> latest_function_;
};

}  // namespace tutti::compat
#pragma GCC visibility pop
