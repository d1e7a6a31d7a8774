#include "runtime/user_operators.hpp"

#include <atomic>

#include "base/error.hpp"

namespace tutti::core {
namespace {

// Handles are unique in the process, so that one used on the wrong communicator is refused.
tutti_op next_handle() {
  constexpr unsigned kFirst = 1U << 16;
  constexpr unsigned kCount = 1U << 30;
  static std::atomic<unsigned> made{0};
  return static_cast<tutti_op>(kFirst + made.fetch_add(1, std::memory_order_relaxed) % kCount);
}

}  // namespace

tutti_op UserOperators::create(const void* scalar, tutti_type type, bool deferred) {
  Entry entry{{{}, scalar, element_size(type)}, type};
  if (!deferred) entry.weight = {entry.weight.read()};
  const std::lock_guard lock(mutex_);
  for (;;)
    if (const tutti_op op = next_handle(); entries_.emplace(op, entry).second) return op;
}

void UserOperators::destroy(tutti_op op) {
  const std::lock_guard lock(mutex_);
  if (entries_.erase(op) == 0)
    fail(TUTTI_INVALID_ARGUMENT, "operator {} was not created on this communicator, or is destroyed already",
         static_cast<int>(op));
}

Weight UserOperators::weight(tutti_op op, tutti_type type) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(op);
  if (entry == entries_.end())
    fail(TUTTI_INVALID_ARGUMENT,
         "operator {} is unknown; use a tutti_op constant or one created on this communicator",
         static_cast<int>(op));
  if (entry->second.type != type)
    fail(TUTTI_INVALID_ARGUMENT, "the operator was created for {} but the call has {}",
         kTypes[entry->second.type].name, kTypes[type].name);
  return entry->second.weight;
}

}  // namespace tutti::core
