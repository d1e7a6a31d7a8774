// Remembers a pointer for each communicator, since MPI takes as long to find an attribute as Tutti for a
// call.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "mpi/library/abi.hpp"

namespace tutti::mpi {

// A handle may push out another. Only one thread at a time asks for one handle, or changes its entry.
template <class Value>
class HandleCache {
 public:
  // Null if it is not there.
  Value* find(Handle handle) const {
    const Slot& slot = slots_[handle.hash(kBits)];
    Value* const value = slot.value.load(std::memory_order_acquire);
    // Whoever has replaced the value has replaced the key before.
    return slot.key.load(std::memory_order_relaxed) == handle ? value : nullptr;
  }

  void put(Handle handle, Value* value) {
    Slot& slot = slots_[handle.hash(kBits)];
    const std::lock_guard lock(mutex_);
    slot.key.store(handle, std::memory_order_relaxed);
    slot.value.store(value, std::memory_order_release);
  }

 private:
  static constexpr int kBits = 13;

  struct Slot {
    std::atomic<Handle> key;
    std::atomic<Value*> value;
  };

  std::array<Slot, 1 << kBits> slots_{};
  std::mutex mutex_;
};

}  // namespace tutti::mpi
