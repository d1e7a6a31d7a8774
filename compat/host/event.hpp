// A point in a stream, with the time at which it was reached.
#pragma once

#include <future>
#include <optional>

#include "host/capture.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

class Event {
 public:
  // A stream that waits for an event with no record goes on in CUDA, but awaits the next record in ACL.
  enum class Unrecorded : std::uint8_t { is_reached, is_awaited };

  Event(bool timed, Unrecorded unrecorded) : timed_(timed), unrecorded_(unrecorded) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  virtual ~Event();

  virtual void record(Stream& stream);
  void reset();
  virtual void hold_up(Stream& stream);

  bool is_recorded() const;
  // These three throw a failure of the work before the record, unless a stream had reported it by then.
  virtual void synchronize() const;
  virtual bool query() const;
  // Empty until both are reached.
  static std::optional<float> milliseconds_between(const Event& start, const Event& stop);

 private:
  struct Record;
  class FutureOutcome;
  using SharedRecord = std::shared_ptr<const Record>;

  // Null if there is none.
  SharedRecord latest_outside_capture() const;

  const bool timed_;
  const Unrecorded unrecorded_;
  mutable std::mutex mutex_;
  SharedRecord latest_;
  bool resets_next_record_ = false;
  std::promise<SharedRecord> next_;
  std::shared_future<SharedRecord> awaited_;
};

Registry<Event>& events();

}  // namespace tutti::compat
#pragma GCC visibility pop
