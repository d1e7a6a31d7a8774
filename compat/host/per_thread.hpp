#pragma once

#include <utility>

namespace tutti::compat {

// A program's global destructors call the runtime after those of its thread, so the object is then made
// again.
template <class T>
T& of_this_thread() {
  thread_local T* object = nullptr;
  struct Owner {
    ~Owner() { delete std::exchange(object, nullptr); }
  };
  thread_local const Owner owner;
  if (object == nullptr) object = new T;
  return *object;  // NOLINT(clang-analyzer-cplusplus.NewDelete): it takes the owner for a local.
}

}  // namespace tutti::compat
