#include "net/ofi/registration_cache.hpp"

namespace tutti::core::ofi {
namespace {

constexpr std::size_t kMostEntries = 512;
// Other endpoints of the process may need the share.
constexpr std::chrono::seconds kLongestIdleTime{30};
// Otherwise each piece of a buffer that exceeds the cache would push out one that is needed sooner.
constexpr std::chrono::seconds kShortestIdleTime{1};

}  // namespace

RegistrationCache::Lease RegistrationCache::lease(std::span<const std::byte> memory, std::uint64_t access) {
  const AddressRange range = AddressRange::of(memory);
  forget_freed_memory();
  const auto known = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.share && entry.access == access && entry.range.contains(range);
  });
  if (known != entries_.end()) return use(known);
  Region region = add(memory, access);
  if (!region.handle) return nullptr;
  Lease lease = use(entries_.insert(entries_.begin(), {std::move(region), range, access}));
  if (registrar_.pins_pages()) admit(entries_.front());
  return lease;
}

Region RegistrationCache::add(std::span<const std::byte> memory, std::uint64_t access) {
  Region region = registrar_.add(memory, access);
  if (region.handle || !drop_oldest_idle_entry()) return region;
  while (drop_oldest_idle_entry()) {
  }
  return registrar_.add(memory, access);
}

RegistrationCache::Lease RegistrationCache::use(std::list<Entry>::iterator entry) {
  entries_.splice(entries_.begin(), entries_, entry);
  ++entry->users;
  entry->last_use = Clock::now();
  return {&entry->region, Release{this, entry}};
}

void RegistrationCache::Release::operator()(const Region* /*region*/) const {
  if (--entry->users == 0 && !entry->share) cache->entries_.erase(entry);
}

void RegistrationCache::admit(Entry& entry) {
  entry.life = life_of_own_memory(entry.range);
  if (entry.life.expired()) return;
  const Clock::time_point limit = Clock::now() - kShortestIdleTime;
  const std::size_t best = registrar_.best_count();
  if (entries_.size() > (best == 0 ? kMostEntries : std::min(kMostEntries, best / 2)) &&
      !drop_oldest_idle_entry(limit))
    return;
  do entry.share = PinnedShare::take(PinnedShare::Use::cache, entry.range.end - entry.range.begin);
  while (!entry.share && drop_oldest_idle_entry(limit));
}

void RegistrationCache::forget_freed_memory() {
  for (Entry& entry : entries_)
    if (entry.life.expired()) entry.share.reset();
  entries_.remove_if([](const Entry& entry) { return entry.users == 0 && !entry.share; });
}

bool RegistrationCache::drop_oldest_idle_entry(Clock::time_point used_before) {
  const auto idle = std::ranges::find(entries_.rbegin(), entries_.rend(), 0, &Entry::users);
  if (idle == entries_.rend() || idle->last_use >= used_before) return false;
  entries_.erase(std::prev(idle.base()));
  return true;
}

void RegistrationCache::tidy() {
  if (entries_.empty()) return;
  forget_freed_memory();
  const Clock::time_point limit = Clock::now() - kLongestIdleTime;
  entries_.remove_if([&](const Entry& entry) { return entry.users == 0 && entry.last_use < limit; });
}

void RegistrationCache::close_all() {
  for (Entry& entry : entries_) {
    entry.region.handle.reset();
    entry.share.reset();
  }
}

}  // namespace tutti::core::ofi
