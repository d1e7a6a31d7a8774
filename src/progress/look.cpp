#include "progress/look.hpp"

#include <new>
#include <utility>

namespace tutti::core {

void Recall::operator()() const noexcept {
  if (list != nullptr) list->add(place);
}

void RecallList::add(std::uint64_t place) noexcept {
  const std::lock_guard lock(mutex_);
  try {
    places_.push_back(place);
  } catch (const std::bad_alloc&) {
    is_complete_ = false;
  }
  if (!has_any_.exchange(true, std::memory_order_relaxed)) outer_();
}

bool RecallList::move_to(std::vector<std::uint64_t>& places) {
  const std::lock_guard lock(mutex_);
  places.clear();
  places.swap(places_);
  has_any_.store(false, std::memory_order_relaxed);
  return std::exchange(is_complete_, true);
}

void RecallList::pass_on_to(Recall outer) {
  const std::lock_guard lock(mutex_);
  outer_ = outer;
}

void Look::stand_in(Line line) noexcept try { lines.push_back(line); } catch (const std::bad_alloc&) {
  is_restless = true;
}

[[gnu::noinline]] void stand_in(Line line) noexcept {
  if (Look* const look = find_look()) look->stand_in(line);
}

}  // namespace tutti::core
