#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "base/numbers.hpp"

namespace tutti::core {

struct CacheKey {
  bool operator==(const CacheKey&) const = default;

  std::uint64_t first = 0;
  std::uint64_t second = 0;
};

// A bounded table in which entries never evict each other while those in use fit its budget. It keeps two
// generations: a hit moves an entry to the young one, and the old one is dropped when that is full.
template <class Value>
class RecentCache {
 public:
  explicit RecentCache(std::size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  // A value lasts until the next call of any of these.
  const Value* find(CacheKey key) {
    if (key.first != latest_key_.first || key.second != latest_key_.second) [[unlikely]]
      return search(key);
    return latest_;
  }
  // `heap_bytes` is what the value holds beside itself.
  const Value& insert(CacheKey key, Value value, std::size_t heap_bytes = 0) {
    const std::size_t bytes = sizeof(typename Table::value_type) + heap_bytes;
    make_room(bytes);
    return remember(young_.insert_or_assign(key, Entry{std::move(value), bytes}).first);
  }
  void clear() {
    young_.clear();
    old_.clear();
    young_bytes_ = 0;
    latest_ = nullptr;
  }

 private:
  struct Entry {
    Value value;
    std::size_t bytes;
  };
  struct Hash {
    std::size_t operator()(CacheKey key) const noexcept { return mix(mix(0, key.first), key.second); }
  };
  using Table = std::unordered_map<CacheKey, Entry, Hash>;

  [[gnu::noinline]] const Value* search(CacheKey key) {
    if (const auto entry = young_.find(key); entry != young_.end()) return &remember(entry);
    auto node = old_.extract(key);
    if (!node) return nullptr;
    make_room(node.mapped().bytes);
    return &remember(young_.insert(std::move(node)).position);
  }

  void make_room(std::size_t bytes) {
    latest_ = nullptr;
    if (young_bytes_ + bytes > budget_bytes_) {
      old_.swap(young_);
      young_.clear();
      young_bytes_ = 0;
    }
    young_bytes_ += bytes;
  }

  const Value& remember(typename Table::iterator entry) {
    latest_key_ = entry->first;
    latest_ = &entry->second.value;
    return *latest_;
  }

  CacheKey latest_key_;
  const Value* latest_ = nullptr;
  Table young_;
  Table old_;
  std::size_t young_bytes_ = 0;
  std::size_t budget_bytes_;
};

}  // namespace tutti::core
