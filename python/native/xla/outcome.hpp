// How a call of XLA's ends: with a code and a text in place of an exception, and early after Ctrl-C.
#pragma once

#include <exception>
#include <string_view>
#include <tutti/tutti.hpp>

#include "abi.hpp"

namespace tutti::python::xla {

// From now on SIGINT also ends the waits that are under way, until the program sets a handler of its own.
void watch_for_interrupts();
// Ends all waits, now and later.
void stop_waiting();

// Lets those two end this thread's waits. Python cannot, since XLA's threads run none of its handlers.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  bool has_seen_interrupt() const;

 private:
  unsigned earlier_interrupts_;
};

void note_failure(const char* text) noexcept;
// That of this thread.
std::string_view last_failure();
bool has_any_call_failed();

template <class Call>
int outcome_of(Call call) noexcept {
  InterruptWatch watch;
  try {
    call();
    return kSuccess;
  } catch (const std::exception& error) {
    note_failure(watch.has_seen_interrupt() ? "Ctrl-C has interrupted a collective" : error.what());
    return kFailure;
  }
}

}  // namespace tutti::python::xla
