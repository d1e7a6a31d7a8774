#pragma once

#include <utility>

#include "host/fork.hpp"

namespace tutti::compat {

// A program's global destructors call the runtime after those of its thread, so the object is then made
// again. So it is in a forked child, which leaves its parent's alone.
template <class T>
T& of_this_thread() {
  thread_local T* object = nullptr;
  thread_local unsigned generation = 0;
  struct Owner {
    ~Owner() {
      if (generation == process_generation()) delete std::exchange(object, nullptr);
    }
  };
  thread_local const Owner owner;
  if (object == nullptr || generation != process_generation()) {
    object = new T;
    generation = process_generation();
  }
  return *object;  // NOLINT(clang-analyzer-cplusplus.NewDelete): it takes the owner for a local.
}

}  // namespace tutti::compat
