#include "rma/service.hpp"

#include <sched.h>
#include <sys/eventfd.h>

namespace tutti::core {
namespace {

// A polled transport has no socket to sleep on, so after traffic the service thread keeps polling for this
// long.
constexpr std::chrono::milliseconds kEagerTime{2};
// A long write shows no traffic until it ends.
constexpr std::chrono::milliseconds kEagerTimeInAWrite{100};

}  // namespace

RmaService::~RmaService() {
  if (!state_) return;
  state_->subscription.reset();
  // A peer's put may be landing in a window that only its link keeps alive.
  resources_.network->transport().recall_memory();
}

RmaService::State& RmaService::state() {
  std::call_once(opened_, [this] {
    const int rank = resources_.membership->rank();
    auto made = std::make_unique<State>();
    made->always_ready = Descriptor::open("create an event", [] { return eventfd(1, EFD_CLOEXEC); });
    made->links.resize(resources_.topology.ranks());
    for (int peer = 0; peer < resources_.topology.ranks(); ++peer) {
      if (resources_.topology.near(rank, peer)) continue;
      const auto resolve = [this, peer](WindowAddress address, std::size_t bytes) {
        return this->resolve(peer, address, bytes);
      };
      made->links[peer] = std::make_unique<LockedLink>(
          WindowLink(resources_.network->transport().link(peer, Lane::windows), peer, resolve,
                     resources_.membership->segment().rank_state(rank).messages));
    }
    state_ = std::move(made);
    state_->subscription.emplace(state_->loop, *this);
  });
  return *state_;
}

void RmaService::expose(const std::shared_ptr<const Window>& window) {
  if (!resources_.network) return;
  state();
  const std::lock_guard lock(windows_mutex_);
  std::erase_if(windows_, [](const auto& entry) { return entry.second.expired(); });
  windows_[window->id] = window;
}

std::shared_ptr<std::byte> RmaService::resolve(int peer, WindowAddress address, std::size_t bytes) {
  const int rank = resources_.membership->rank();
  std::span<std::byte> memory = std::as_writable_bytes(std::span(signals_from(peer)));
  std::shared_ptr<const Window> window;
  if (address.window != 0) {
    const std::lock_guard lock(windows_mutex_);
    if (const auto entry = windows_.find(address.window); entry != windows_.end())
      window = entry->second.lock();
    if (!window) return nullptr;
    memory = {window->views[rank].base, window->bytes};
  }
  if (address.offset > memory.size() || bytes > memory.size() - address.offset)
    fail(TUTTI_INTERNAL_ERROR, "rank {} reaches past the end of a window", peer);
  return {window, memory.data() + address.offset};
}

void RmaService::hand_back(int peer) {
  LockedLink& entry = link_to(peer);
  if (entry.unwatched.exchange(false, std::memory_order_acq_rel) ||
      with(peer, std::mem_fn(&WindowLink::is_congested)))
    state_->loop->wake();
}

void RmaService::abandon() {
  for (const auto& entry : state().links) {
    if (!entry) continue;
    const std::lock_guard lock(entry->mutex);
    entry->link.abandon();
  }
  resources_.network->transport().recall_memory();
}

// A call may hold a link for long while it waits for control messages, and this thread must be free to read
// them.
bool RmaService::watch(std::vector<pollfd>& watched) {
  for (const auto& entry : state_->links) {
    if (!entry) continue;
    entry->unwatched.store(true, std::memory_order_release);
    const std::unique_lock lock(entry->mutex, std::try_to_lock);
    const std::size_t before = watched.size();
    if (lock) entry->link.watch(watched);
    if (watched.size() > before || resources_.network->transport().needs_polling())
      entry->unwatched.store(false, std::memory_order_release);
  }
  if (Clock::now() < state_->eager_until) watched.push_back({state_->always_ready.get(), POLLIN, 0});
  return true;
}

void RmaService::attend() {
  bool moved = false;
  bool is_in_a_write = false;
  for (const auto& entry : state_->links) {
    if (!entry) continue;
    const std::unique_lock lock(entry->mutex, std::try_to_lock);
    if (!lock) continue;
    try {
      const std::uint64_t before = entry->link.moved();
      entry->link.pump();
      moved |= entry->link.moved() != before;
      is_in_a_write |= entry->link.link().is_using_memory(POLLIN | POLLOUT);
    } catch (...) {
      entry->link.abandon();
      resources_.membership->publish_failure(current_error());
    }
  }
  if (!resources_.network->transport().needs_polling()) return;
  if (std::exchange(state_->was_in_a_write, is_in_a_write) != is_in_a_write || moved)
    state_->eager_until = Clock::now() + (is_in_a_write ? kEagerTimeInAWrite : kEagerTime);
  else
    sched_yield();
}

}  // namespace tutti::core
