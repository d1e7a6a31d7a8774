// Handles that programs hold. One that is stale or made up gives an error and not a crash.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "host/failure.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// Never the same twice in a process, and above the values that name default streams.
void* new_handle();

template <class T>
class Registry {
 public:
  explicit Registry(const char* noun) : noun_(noun) {}

  template <class Handle = void*>
  Handle add(std::shared_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    return static_cast<Handle>(objects_.emplace(new_handle(), std::move(object)).first->first);
  }

  std::shared_ptr<T> find(void* handle) const {
    const std::lock_guard lock(mutex_);
    return entry_of(handle)->second;
  }

  std::shared_ptr<T> take(void* handle) {
    const std::lock_guard lock(mutex_);
    return std::move(objects_.extract(entry_of(handle)).mapped());
  }

  // Another thread may have taken it already.
  void forget(void* handle) {
    std::unique_lock lock(mutex_);
    const auto entry = objects_.extract(handle);
    lock.unlock();
  }

  // Null if none matches.
  template <class Predicate>
  void* find_if(Predicate matches) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [handle, object] : objects_)
      if (matches(*object)) return handle;
    return nullptr;
  }

 private:
  auto entry_of(void* handle) const {
    if (handle == nullptr) fail(Fault::null_pointer, "the {} is NULL", noun_);
    const auto entry = objects_.find(handle);
    if (entry == objects_.end()) fail(Fault::bad_handle, "the {} is destroyed, or was never made", noun_);
    return entry;
  }

  const char* noun_;
  mutable std::mutex mutex_;
  std::map<void*, std::shared_ptr<T>> objects_;
};

}  // namespace tutti::compat
#pragma GCC visibility pop
