// Waiting without the interpreter's lock, and so that Ctrl-C ends the wait.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <tutti/tutti.hpp>

namespace tutti::python {

// Whether this thread runs a signal handler in the middle of one of its waits.
bool is_interrupting_a_wait();

// What becomes of a call whose wait a signal handler ends.
enum class Interrupted : std::uint8_t { is_aborted, goes_on };

class Unlocked {
 public:
  explicit Unlocked(Interrupted interrupted = Interrupted::is_aborted);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

  bool handler_raised() const { return handler_raised_; }

 private:
  static int run_signal_handlers(void* self);
  void lock() const;

  PyThreadState* thread_;
  Interrupted interrupted_;
  bool handler_raised_ = false;
};

// An exception from a signal handler takes the place of the call's own outcome.
template <class Call>
void wait_unlocked(Call call, Interrupted interrupted = Interrupted::is_aborted) {
  if (is_interrupting_a_wait())
    throw Error(TUTTI_UNSUPPORTED,
                "a signal handler cannot communicate while it interrupts a wait; let it set a flag or raise");
  {
    const Unlocked unlocked(interrupted);
    try {
      call();
    } catch (const Error&) {
      if (!unlocked.handler_raised()) throw;
    }
    if (!unlocked.handler_raised()) return;
  }
  throw nanobind::python_error();
}

template <class Call>
auto result_unlocked(Call call, Interrupted interrupted = Interrupted::is_aborted) {
  std::optional<decltype(call())> result;
  wait_unlocked([&] { result.emplace(call()); }, interrupted);
  return std::move(*result);
}

}  // namespace tutti::python
