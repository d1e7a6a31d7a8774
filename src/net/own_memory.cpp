#include "net/own_memory.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "base/process.hpp"

namespace tutti::core {
namespace {

struct OwnMappings {
  ProcessMark mark;
  // Mappings come and go while process_mutex() is held.
  std::mutex mutex;
  // Highest address first, so that lower_bound finds the one that an address may lie in.
  std::map<std::uintptr_t, std::shared_ptr<const AddressRange>, std::greater<>> ranges;
};

constinit std::atomic<OwnMappings*> latest_own_mappings = nullptr;

// A forked child starts anew, since it may have inherited a locked mutex.
OwnMappings* find_own_mappings() {
  OwnMappings* const known = latest_own_mappings.load(std::memory_order_acquire);
  return known != nullptr && !known->mark.inherited() ? known : nullptr;
}

OwnMappings& make_own_mappings() {
  OwnMappings* known = latest_own_mappings.load(std::memory_order_acquire);
  if (known != nullptr && !known->mark.inherited()) return *known;
  auto made = std::make_unique<OwnMappings>();
  if (!latest_own_mappings.compare_exchange_strong(known, made.get(), std::memory_order_acq_rel))
    return *known;
  return *made.release();
}

}  // namespace

void add_own_memory(std::span<const std::byte> mapping) noexcept try {
  const auto range = std::make_shared<const AddressRange>(AddressRange::of(mapping));
  OwnMappings& own = make_own_mappings();
  const std::lock_guard lock(own.mutex);
  own.ranges.insert_or_assign(range->begin, range);
} catch (const std::bad_alloc&) {
  // It then counts as the program's memory, which costs only speed.
  return;
}

void remove_own_memory(std::span<const std::byte> mapping) noexcept {
  OwnMappings* const own = find_own_mappings();
  if (own == nullptr) return;
  const std::lock_guard lock(own->mutex);
  own->ranges.erase(AddressRange::of(mapping).begin);
}

MemoryLife life_of_own_memory(AddressRange range) {
  OwnMappings* const own = find_own_mappings();
  if (own == nullptr) return {};
  const std::lock_guard lock(own->mutex);
  const auto entry = own->ranges.lower_bound(range.begin);
  if (entry == own->ranges.end() || !entry->second->contains(range)) return {};
  return entry->second;
}

}  // namespace tutti::core
