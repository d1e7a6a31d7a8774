#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/process.hpp"

namespace tutti::core::cuda {

// Never destroyed, since threads may use it while the process ends. A forked child gets a new one.
template <class T>
T& of_this_process() {
  struct Holder {
    ProcessMark mark;
    T value;
  };
  static std::atomic<Holder*> current{nullptr};
  Holder* holder = current.load(std::memory_order_acquire);
  if (holder != nullptr && !holder->mark.inherited()) return holder->value;
  auto fresh = std::make_unique<Holder>();
  return current.compare_exchange_strong(holder, fresh.get(), std::memory_order_acq_rel)
             ? fresh.release()->value
             : holder->value;
}

// One for each process and pair of types, locked while the result lives.
template <class Key, class Value>
auto lock_table() {
  struct Table {
    std::mutex mutex;
    std::map<Key, Value> entries;
  };
  Table& table = of_this_process<Table>();
  return std::pair<std::unique_lock<std::mutex>, std::map<Key, Value>&>(table.mutex, table.entries);
}

}  // namespace tutti::core::cuda
