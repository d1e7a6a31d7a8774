#include "waiting.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include "watchdog.hpp"

namespace tutti::python {
namespace {

constinit thread_local bool in_signal_handlers = false;

}  // namespace

bool is_interrupting_a_wait() { return in_signal_handlers; }

Unlocked::Unlocked(Interrupted interrupted) : thread_(PyEval_SaveThread()), interrupted_(interrupted) {
  tutti_set_interrupt_check(run_signal_handlers, this);
}

Unlocked::~Unlocked() {
  tutti_set_interrupt_check(nullptr, nullptr);
  lock();
}

void Unlocked::lock() const {
  try {
    PyEval_RestoreThread(thread_);
  } catch (const abi::__forced_unwind&) {
    // An exiting interpreter ends daemon threads here, and unwinding them would abort the process.
    for (;;) pause();
  }
}

int Unlocked::run_signal_handlers(void* self) {
  auto& unlocked = *static_cast<Unlocked*>(self);
  // Python runs handlers only on the main thread.
  if (!unlocked.handler_raised_ && gettid() == getpid()) {
    unlocked.lock();
    in_signal_handlers = true;
    unlocked.handler_raised_ = PyErr_CheckSignals() != 0;
    in_signal_handlers = false;
    if (unlocked.handler_raised_ && unlocked.interrupted_ == Interrupted::is_aborted)
      Watchdog::prepare_all_for_abort();
    PyEval_SaveThread();
  }
  return unlocked.handler_raised_ ? 1 : 0;
}

}  // namespace tutti::python
