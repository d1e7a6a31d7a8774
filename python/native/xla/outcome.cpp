#include "outcome.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>

#include "../bindings.hpp"

namespace tutti::python::xla {
namespace {

std::atomic<unsigned> interrupts{0};
std::atomic<void (*)(int)> pythons_handler{nullptr};
std::atomic<bool> has_stopped_waiting{false};
std::atomic<bool> has_failure{false};
constinit thread_local std::array<char, kLongestError + 1> failure_text{};

void count_interrupt(int signal) {
  pythons_handler.load()(signal);
  ++interrupts;
}

}  // namespace

void watch_for_interrupts() {
  struct sigaction action {};
  if (sigaction(SIGINT, nullptr, &action) != 0 || (action.sa_flags & SA_SIGINFO) != 0) return;
  for (const auto handler : {SIG_DFL, SIG_IGN, &count_interrupt})
    if (action.sa_handler == handler) return;
  pythons_handler = action.sa_handler;
  action.sa_handler = count_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

void stop_waiting() { has_stopped_waiting = true; }

InterruptWatch::InterruptWatch() : earlier_interrupts_(interrupts) {
  const auto asks_to_stop = [](void* self) {
    return has_stopped_waiting || static_cast<InterruptWatch*>(self)->has_seen_interrupt() ? 1 : 0;
  };
  tutti_set_interrupt_check(asks_to_stop, this);
}

bool InterruptWatch::has_seen_interrupt() const { return interrupts != earlier_interrupts_; }

InterruptWatch::~InterruptWatch() { tutti_set_interrupt_check(nullptr, nullptr); }

void note_failure(const char* text) noexcept {
  has_failure = true;
  const std::string_view reason = without_function(text);
  std::snprintf(failure_text.data(), failure_text.size(), "Tutti: %.*s", static_cast<int>(reason.size()),
                reason.data());
  // Python refuses a text that is cut in the middle of a character.
  for (char* last = &failure_text[kLongestError - 1]; (*last & 0x80) != 0; --last) *last = '\0';
}

std::string_view last_failure() { return failure_text.data(); }

bool has_any_call_failed() { return has_failure; }

}  // namespace tutti::python::xla
