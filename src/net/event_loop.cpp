#include "net/event_loop.hpp"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "base/wait.hpp"

namespace tutti::core {
namespace {

constexpr auto kTick = std::chrono::duration_cast<std::chrono::milliseconds>(kLongestNap);

// Guarded by process_mutex().
struct Registry {
  std::weak_ptr<EventLoop> loop;
  ProcessMark mark;
};

// Installs `candidate` if this process has no event loop.
std::shared_ptr<EventLoop> current_or(const std::shared_ptr<EventLoop>& candidate) {
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(process_mutex());
  if (auto loop = registry.mark.inherited() ? nullptr : registry.loop.lock()) return loop;
  registry = {candidate, {}};
  return candidate;
}

// A fork waits until the thread is between two tasks, so that the child inherits no allocator lock that is
// held.
struct ForkPause {
  std::shared_ptr<EventLoop> loop = current_or(nullptr);
  std::unique_lock<std::recursive_mutex> lock = loop ? loop->lock() : decltype(lock)();
};

void pause_for_forks() {
  static thread_local ForkPause* pause = nullptr;
  // The child has no thread to end, and so leaves the event loop as it is.
  pthread_atfork([] { pause = new (std::nothrow) ForkPause; }, [] { delete pause; }, nullptr);
}

struct Watcher {
  std::uint64_t number;
  std::size_t first;
  std::size_t end;
  bool ticks;
};

}  // namespace

EventLoop::Subscription::Subscription(std::shared_ptr<EventLoop> loop, Client& client)
    : loop_(std::move(loop)) {
  const auto lock = loop_->lock();
  number_ = ++loop_->last_number_;
  loop_->clients_.emplace(number_, &client);
  loop_->wake();
}

EventLoop::Subscription::~Subscription() {
  const auto lock = loop_->lock();
  loop_->clients_.erase(number_);
  // A socket stays open for as long as a poll holds it.
  loop_->wake();
}

std::shared_ptr<EventLoop> EventLoop::of_this_process() {
  if (auto loop = current_or(nullptr)) return loop;
  // After the hooks of process_mutex(), which makes a fork take the two locks in the right order.
  [[maybe_unused]] static const int hooked = (pause_for_forks(), std::atexit(wait_at_exit));
  return current_or(std::make_shared<EventLoop>());
}

EventLoop::EventLoop()
    : wakes_(Descriptor::open("create an event", [] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
  const SignalShield shield;
  std::atomic<bool> started{false};
  thread_ = std::thread([this, &started] {
    started.store(true, std::memory_order_release);
    for (;; std::this_thread::sleep_for(kTick)) {
      try {
        return serve();
      } catch (...) {
        // Memory or descriptors have run out, and peers keep trying until their deadlines.
      }
    }
  });
  while (!started.load(std::memory_order_acquire)) std::this_thread::yield();
  pthread_setname_np(thread_.native_handle(), "tutti-service");
}

EventLoop::~EventLoop() {
  {
    const auto guard = lock();
    closing_ = true;
  }
  wake();
  thread_.join();
}

void EventLoop::wake() const { eventfd_write(wakes_.get(), 1); }

void EventLoop::wait_at_exit() {
  const auto loop = current_or(nullptr);
  if (!loop) return;
  try {
    Stopwatch stopwatch;
    const auto all_agree = [&] {
      const auto lock = loop->lock();
      bool agreed = true;
      for (const auto& [number, client] : loop->clients_) agreed &= client->may_exit(stopwatch.elapsed());
      return agreed;
    };
    wait_until(all_agree, Seconds::max());
  } catch (...) {
    // Peers then see only that the sockets have closed.
  }
}

void EventLoop::serve() {
  std::vector<pollfd> watched;
  std::vector<Watcher> watchers;
  auto next_tick = Clock::now() + kTick;
  for (auto guard = lock(); !closing_;) {
    watched.assign(1, {wakes_.get(), POLLIN, 0});
    watchers.clear();
    for (const auto& [number, client] : clients_) {
      const std::size_t first = watched.size();
      const bool ticks = client->watch(watched);
      watchers.push_back({number, first, watched.size(), ticks});
    }

    guard.unlock();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(next_tick - Clock::now());
    const bool anyone_ticks = std::ranges::any_of(watchers, &Watcher::ticks);
    poll(watched.data(), watched.size(), anyone_ticks ? std::max(0, static_cast<int>(left.count())) : -1);
    if (eventfd_t count = 0; watched.front().revents != 0) eventfd_read(wakes_.get(), &count);
    const bool is_tick = Clock::now() >= next_tick;
    if (is_tick) next_tick = Clock::now() + kTick;
    guard.lock();

    for (const auto& [number, first, end, ticks] : watchers) {
      const bool fired =
          std::ranges::any_of(std::span(watched).subspan(first, end - first), &pollfd::revents);
      if (const auto client = clients_.find(number);
          client != clients_.end() && (fired || (ticks && is_tick)))
        client->second->attend();
    }
  }
}

}  // namespace tutti::core
