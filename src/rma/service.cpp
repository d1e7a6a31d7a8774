#include "rma/service.hpp"

#include <sched.h>
#include <sys/eventfd.h>

namespace tutti::core {
namespace {

// A fabric has no socket to sleep on, so after traffic the service thread keeps looking for this long.
constexpr std::chrono::milliseconds kEagerTime{2};

}  // namespace

Portal::~Portal() {
  if (service_) service_->subscription.reset();
}

Portal::Service& Portal::service() {
  std::call_once(opened_, [this] {
    const int rank = seat_.membership->rank();
    auto made = std::make_unique<Service>();
    made->always_ready = Descriptor::open("create an event", [] { return eventfd(1, EFD_CLOEXEC); });
    made->gates.resize(seat_.topology.ranks());
    for (int peer = 0; peer < seat_.topology.ranks(); ++peer) {
      if (seat_.topology.near(rank, peer)) continue;
      const auto resolve = [this, peer](WindowAddress address, std::size_t bytes) {
        return this->resolve(peer, address, bytes);
      };
      made->gates[peer] =
          std::make_unique<Gate>(WindowLink(seat_.network->link(peer, Lane::windows), peer, resolve,
                                            seat_.membership->segment().board(rank).mail));
    }
    service_ = std::move(made);
    service_->subscription.emplace(service_->board, *this);
  });
  return *service_;
}

void Portal::expose(const std::shared_ptr<const Window>& window) {
  if (!seat_.network) return;
  service();
  const std::lock_guard lock(windows_mutex_);
  std::erase_if(windows_, [](const auto& entry) { return entry.second.expired(); });
  windows_[window->id] = window;
}

std::shared_ptr<std::byte> Portal::resolve(int peer, WindowAddress address, std::size_t bytes) {
  const int rank = seat_.membership->rank();
  std::span<std::byte> memory =
      std::as_writable_bytes(std::span(seat_.membership->segment().channel(peer, rank).signals));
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

void Portal::hand_back(int peer) {
  Gate& gate = gate_to(peer);
  if (gate.unwatched.exchange(false, std::memory_order_acq_rel) ||
      with(peer, std::mem_fn(&WindowLink::is_congested)))
    service_->board->nudge();
}

void Portal::tear() {
  for (const auto& gate : service().gates) {
    if (!gate) continue;
    const std::lock_guard lock(gate->mutex);
    gate->link.tear();
  }
}

// A call may hold a link for long while it looks for news, and this thread must then be free to hear it.
bool Portal::watch(std::vector<pollfd>& watched) {
  for (const auto& gate : service_->gates) {
    if (!gate) continue;
    gate->unwatched.store(true, std::memory_order_release);
    const std::unique_lock lock(gate->mutex, std::try_to_lock);
    const std::size_t before = watched.size();
    if (lock) gate->link.watch(watched);
    if (watched.size() > before || seat_.network->uses_fabric())
      gate->unwatched.store(false, std::memory_order_release);
  }
  if (Clock::now() < service_->eager_until) watched.push_back({service_->always_ready.get(), POLLIN, 0});
  return true;
}

void Portal::attend() {
  bool moved = false;
  for (const auto& gate : service_->gates) {
    const std::unique_lock lock =
        gate ? std::unique_lock(gate->mutex, std::try_to_lock) : std::unique_lock<std::mutex>();
    if (!lock) continue;
    try {
      const std::uint64_t before = gate->link.moved();
      gate->link.pump();
      moved |= gate->link.moved() != before;
    } catch (...) {
      gate->link.tear();
      seat_.membership->publish_failure(current_error());
    }
  }
  if (!seat_.network->uses_fabric()) return;
  if (moved)
    service_->eager_until = Clock::now() + kEagerTime;
  else
    sched_yield();
}

}  // namespace tutti::core
