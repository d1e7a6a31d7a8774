// Handles that programs hold. One that is stale or made up gives an error and not a crash.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "host/failure.hpp"
#include "host/fork.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// Never the same twice in a process, and above the values that name default streams.
void* new_handle();
// Whether the process had it when it was forked. Destroying such a handle succeeds, and does nothing.
bool is_inherited(const void* handle);

// What a forked child may do with its parent's objects.
enum class AfterFork : std::uint8_t { refused, usable };

template <class T>
class Registry {
 public:
  explicit Registry(const char* noun, AfterFork after_fork = AfterFork::refused)
      : noun_(noun), after_fork_(after_fork) {}

  template <class Handle = void*>
  Handle add(std::shared_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    return static_cast<Handle>(objects_.emplace(new_handle(), std::move(object)).first->first);
  }

  // For a handle that programs follow, and that therefore is a real address.
  void add_at(void* handle, std::shared_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    objects_.emplace(handle, std::move(object));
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
      if (is_usable(handle) && matches(*object)) return handle;
    return nullptr;
  }

 private:
  bool is_usable(void* handle) const { return after_fork_ == AfterFork::usable || !is_inherited(handle); }

  auto entry_of(void* handle) const {
    if (handle == nullptr) fail(Fault::null_pointer, "the {} is NULL", noun_);
    const auto entry = objects_.find(handle);
    if (entry == objects_.end()) fail(Fault::bad_handle, "the {} is destroyed, or was never made", noun_);
    if (!is_usable(handle))
      fail(Fault::bad_handle, "the {} belongs to the parent of this forked process; make a new one", noun_);
    return entry;
  }

  const char* noun_;
  AfterFork after_fork_;
  mutable ForkSafeMutex mutex_;
  std::map<void*, std::shared_ptr<T>> objects_;
};

}  // namespace tutti::compat
#pragma GCC visibility pop
