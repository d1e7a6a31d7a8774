#include "base/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <vector>

#include "base/error.hpp"

namespace tutti::core {

class ForkHandlers {
 public:
  // Never destroyed: threads may still use it while the process exits.
  static ForkHandlers& instance() {
    static auto* const handlers = new ForkHandlers;
    return *handlers;
  }

  std::mutex mutex;
  std::vector<int> descriptors;

 private:
  ForkHandlers() {
    pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); }, in_child);
  }

  static void in_child() {
    for (const int number : instance().descriptors) close(number);
    instance().descriptors.clear();
    ProcessMark::current_generation.fetch_add(1, std::memory_order_relaxed);
    instance().mutex.unlock();
  }
};

std::mutex& process_mutex() { return ForkHandlers::instance().mutex; }

ProcessMark::ProcessMark() : generation_(current_generation.load(std::memory_order_relaxed)) {
  ForkHandlers::instance();
}

Descriptor::~Descriptor() {
  if (!*this) return;
  const std::lock_guard lock(process_mutex());
  std::erase(ForkHandlers::instance().descriptors, number_);
  close(number_);
}

void Descriptor::adopt(int number) {
  number_ = number;
  if (number >= 0) ForkHandlers::instance().descriptors.push_back(number);
}

void Descriptor::require(std::string_view action) const {
  if (number_ < 0) fail_system(action);
}

SignalShield::SignalShield() {
  sigset_t all;
  sigfillset(&all);
  // A fault belongs to the thread that caused it, and the program's crash handler should see it.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &previous_);
}

SignalShield::~SignalShield() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

}  // namespace tutti::core
