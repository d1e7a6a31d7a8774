// Finds the earliest entry with a label and a peer, where TUTTI_ANY_SOURCE on either side matches every peer.
// A few entries are searched. More spill into an index, whose memory is reused.
#pragma once

#include <tutti/tutti.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <vector>

namespace tutti::core {

struct MatchKey {
  auto operator<=>(const MatchKey&) const = default;

  std::int64_t label;
  int peer;
  // Unique. Entries that one search could find are added in this order.
  std::uint64_t order;
};

template <class Value>
class MatchList {
 public:
  bool empty() const { return recent_.empty() && !has_spilled(); }
  const Value& any() const { return has_spilled() ? index_->values.begin()->second : recent_.front().value; }

  void add(MatchKey key, Value value) {
    if (recent_.size() == kFew) [[unlikely]]
      spill();
    recent_.push_back({key, std::move(value)});
  }

  // Null if there is none.
  const Value* find(std::int64_t label, int peer) {
    if (const auto old = find_spilled(label, peer)) return &(*old)->second;
    const auto entry = find_recent(label, peer);
    return entry != recent_.end() ? &entry->value : nullptr;
  }

  // Removes it once `use` has returned. Returns false if there is none.
  template <class Use>
  bool take(std::int64_t label, int peer, Use use) {
    if (const auto old = find_spilled(label, peer)) {
      use((*old)->second);
      return erase_spilled((*old)->first);
    }
    const auto entry = find_recent(label, peer);
    if (entry == recent_.end()) return false;
    use(entry->value);
    recent_.erase(entry);
    return true;
  }

  // Returns whether it was there.
  [[gnu::noinline]] bool erase(MatchKey key) {
    return std::erase_if(recent_, [&](const Entry& entry) { return entry.key == key; }) != 0 ||
           (has_spilled() && erase_spilled(key));
  }

 private:
  static constexpr std::size_t kFew = 16;

  struct Entry {
    MatchKey key;
    Value value;
  };
  using Values = std::pmr::map<MatchKey, Value>;
  using Spilled = typename Values::iterator;
  struct Index {
    std::pmr::unsynchronized_pool_resource memory;
    Values values{&memory};
    // By label and order.
    std::pmr::map<std::pair<std::int64_t, std::uint64_t>, Spilled> of_any_peer{&memory};
  };

  bool has_spilled() const { return index_ && !index_->values.empty(); }

  [[gnu::noinline]] void spill() {
    if (!index_) index_ = std::make_unique<Index>();
    // Each step leaves every entry in one place, even if memory runs out.
    for (; !recent_.empty(); recent_.erase(recent_.begin())) {
      auto& [key, value] = recent_.front();
      const auto alias = index_->of_any_peer.try_emplace({key.label, key.order}).first;
      try {
        alias->second = index_->values.try_emplace(key, std::move(value)).first;
      } catch (...) {
        index_->of_any_peer.erase(alias);
        throw;
      }
    }
  }

  [[gnu::noinline]] bool erase_spilled(MatchKey key) {
    if (index_->values.erase(key) == 0) return false;
    index_->of_any_peer.erase({key.label, key.order});
    return true;
  }

  auto find_recent(std::int64_t label, int peer) {
    return std::ranges::find_if(recent_, [&](const Entry& entry) {
      return entry.key.label == label &&
             (entry.key.peer == peer || entry.key.peer == TUTTI_ANY_SOURCE || peer == TUTTI_ANY_SOURCE);
    });
  }

  std::optional<Spilled> find_spilled(std::int64_t label, int peer) {
    return has_spilled() ? search_index(label, peer) : std::nullopt;
  }

  [[gnu::noinline]] std::optional<Spilled> search_index(std::int64_t label, int peer) {
    if (peer == TUTTI_ANY_SOURCE) {
      const auto alias = index_->of_any_peer.lower_bound({label, 0});
      if (alias == index_->of_any_peer.end() || alias->first.first != label) return std::nullopt;
      return alias->second;
    }
    std::optional<Spilled> earliest;
    for (const int stored : {peer, TUTTI_ANY_SOURCE}) {
      const auto first = index_->values.lower_bound({label, stored, 0});
      if (first == index_->values.end() || first->first.label != label || first->first.peer != stored)
        continue;
      if (!earliest || first->first.order < (*earliest)->first.order) earliest = first;
    }
    return earliest;
  }

  // All are later than those in the index.
  std::vector<Entry> recent_;
  std::unique_ptr<Index> index_;
};

}  // namespace tutti::core
