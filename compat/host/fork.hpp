// A forked child lacks its parent's threads, so it must neither wait for their locks nor use what they serve.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#pragma GCC visibility push(default)
namespace tutti::compat {

// It differs from that of every ancestor.
unsigned process_generation();

// fork() holds it, so a child gets what it guards whole. It is never destroyed, and its holder takes no lock
// that fork() needs: no other of these, and none of the library's.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
};

// A forked child gets a new one, and leaves its parent's alone. None is ever destroyed.
template <class T>
T& of_this_process() {
  struct Instance {
    Instance* inherited;
    unsigned generation = process_generation();
    T object{};
  };
  static std::atomic<Instance*> latest{nullptr};
  for (Instance* seen = latest.load(std::memory_order_acquire);;) {
    if (seen != nullptr && seen->generation == process_generation()) return seen->object;
    std::unique_ptr<Instance> made(new Instance{seen});
    if (latest.compare_exchange_strong(seen, made.get(), std::memory_order_acq_rel))
      return made.release()->object;
  }
}

}  // namespace tutti::compat
#pragma GCC visibility pop
