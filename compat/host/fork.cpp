#include "host/fork.hpp"

#include <pthread.h>

#include <vector>

namespace tutti::compat {
namespace {

std::atomic<unsigned> forks{0};

struct ForkLocks {
  static ForkLocks& all() {
    static auto* const locks = new ForkLocks;
    return *locks;
  }
  static void lock() {
    all().mutex.lock();
    for (std::mutex* const each : all().list) each->lock();
  }
  static void unlock() {
    for (std::mutex* const each : all().list) each->unlock();
    all().mutex.unlock();
  }
  static void unlock_in_child() {
    forks.fetch_add(1, std::memory_order_relaxed);
    unlock();
  }

  std::mutex mutex;
  std::vector<std::mutex*> list;
};

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(ForkLocks::lock, ForkLocks::unlock, ForkLocks::unlock_in_child);
}

}  // namespace

unsigned process_generation() { return forks.load(std::memory_order_relaxed); }

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard lock(ForkLocks::all().mutex);
  ForkLocks::all().list.push_back(this);
}

}  // namespace tutti::compat
