#include "mpi/comm/pool.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <climits>
#include <filesystem>

namespace tutti::mpi {

struct Pool::Offer {
  // The stamp of an idle backing with these members, or 0.
  Unanimous candidate{0};
  Count refuses_new = 0;
  Count new_stamp = 0;
};

std::size_t Pool::descriptors_of(const Members& members) const {
  constexpr std::size_t kOnOneHost = 4;
  constexpr std::size_t kPerDistantPeer = 4;
  return kOnOneHost + (is_on_one_host_ ? 0 : kPerDistantPeer * members->size());
}

// Sockets are opened at their first use, which is too late to do without them. Half stay for the program.
bool Pool::has_descriptors_for(const Members& members) const {
  std::size_t needed = descriptors_of(members);
  for (const Backing& backing : backings_) needed += descriptors_of(backing.members);
  std::error_code error;
  needed += std::distance(std::filesystem::directory_iterator("/proc/self/fd", error), {});
  rlimit limit{};
  return !error && getrlimit(RLIMIT_NOFILE, &limit) == 0 && needed <= limit.rlim_cur / 2;
}

Pool::Offer Pool::make_offer(const Request& request, Backing*& candidate) {
  const std::lock_guard lock(mutex_);
  for (Backing& idle : backings_)
    if (!idle.is_leased && (idle.members == request.members || *idle.members == *request.members) &&
        (candidate == nullptr || idle.stamp < candidate->stamp))
      candidate = &idle;
  if (candidate != nullptr) {
    candidate->is_leased = true;
    return {Unanimous(candidate->stamp), 1};
  }
  const bool may_make =
      !has_failed_ && (request.is_busy || credit_ >= kWorkPerBacking) &&
      std::cmp_less(std::ranges::count(backings_, true, &Backing::is_leased), kMostBackings);
  if (may_make && has_descriptors_for(request.members))
    return {.new_stamp = static_cast<Count>(random_() >> 2) + 1};
  if (may_make) credit_ = 0;
  return {.refuses_new = 1};
}

template <class Matches>
void Pool::retire_first(Matches matches) {
  // Closing may wait, and MPI may free a communicator meanwhile, so the lock is not held.
  std::list<Backing> retired;
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(backings_, matches);
  if (found == backings_.end()) return;
  retired.splice(retired.end(), backings_, found);
  lock.unlock();
  const std::string failure = retired.front().close();
  lock.lock();
  if (late_failure_.empty()) late_failure_ = failure;
}

Backing* Pool::lease(const Request& request) {
  Backing* candidate = nullptr;
  const Offer own = make_offer(request, candidate);
  Offer all = own;
  const std::span entries = entries_of(all);
  Backing* const twin = request.idle_twin;
  if (twin == nullptr ||
      tutti_all_reduce(twin->comm.get(), &own, &all, entries.size(), TUTTI_I64, TUTTI_MAX) != TUTTI_OK) {
    if (twin != nullptr && twin->failure.empty()) twin->failure = tutti_last_error();
    all = own;
    take_maxima(entries, request.comm);
  }
  if (candidate != nullptr && all.candidate.holds()) return candidate;
  // Another rank has dropped it, still uses it, or has made other calls on it.
  if (candidate != nullptr) retire_first([&](const Backing& backing) { return &backing == candidate; });
  return all.refuses_new == 0 ? make(request, all.new_stamp) : nullptr;
}

Backing* Pool::make(const Request& request, Count stamp) {
  retire_first(
      [&](const Backing& backing) { return !backing.is_leased && backings_.size() >= kMostBackings; });
  tutti_comm* comm = nullptr;
  const tutti_status status = tutti_comm_subset(world_.comm.get(), &comm, request.members->data(),
                                                static_cast<int>(request.members->size()),
                                                static_cast<int>(stamp % INT_MAX), nullptr);
  std::list<Backing> made;
  if (status == TUTTI_OK) made.emplace_back(comm, request.members, stamp);
  const bool is_made = have_all_succeeded(status, request.comm, request.rank,
                                          "new communicators' collectives are left to MPI");
  const std::lock_guard lock(mutex_);
  has_failed_ |= !is_made;
  if (!is_made) return nullptr;
  if (!request.is_busy) credit_ -= std::min(credit_, kWorkPerBacking);
  backings_.splice(backings_.end(), made);
  return &backings_.back();
}

void Pool::release(Backing& backing) {
  const auto is_it = [&](const Backing& other) { return &other == &backing; };
  if (!backing.failure.empty()) return retire_first(is_it);
  const std::lock_guard lock(mutex_);
  backing.is_leased = false;
  backings_.splice(backings_.end(), backings_, std::ranges::find_if(backings_, is_it));
}

void Pool::credit(std::uint64_t work) {
  const std::lock_guard lock(mutex_);
  credit_ = std::min(credit_ + work, kFreeBackings * kWorkPerBacking);
}

std::string Pool::close() {
  for (Backing& backing : backings_)
    if (const std::string failure = backing.close(); late_failure_.empty()) late_failure_ = failure;
  return std::exchange(late_failure_, {});
}

}  // namespace tutti::mpi
