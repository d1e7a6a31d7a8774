#include "scheduler.hpp"

#include <algorithm>
#include <thread>

namespace tutti::fake {

void Scheduler::submit(FakeStream& stream, Work work, std::vector<Mark> after) {
  const std::lock_guard lock(mutex_);
  after.push_back({&stream, stream.submitted++});
  arrived_.push_back({&stream, std::move(work), std::move(after)});
  if (!std::exchange(has_thread_, true)) std::thread([this] { serve(); }).detach();
  news_.notify_one();
}

void Scheduler::serve() {
  const auto has_news = [this] { return !arrived_.empty(); };
  for (int idle = 0;; idle = sweep() ? 0 : idle + 1) {
    std::unique_lock lock(mutex_);
    if (queue_.empty()) news_.wait(lock, has_news);
    if (idle > kYields) news_.wait_for(lock, nap_after(idle), has_news);
    if (has_news()) idle = 0;
    queue_.splice(queue_.end(), arrived_);
    lock.unlock();
    if (idle != 0) std::this_thread::yield();
  }
}

bool Scheduler::start(Entry& entry) {
  if (entry.has_started) return true;
  if (!std::ranges::all_of(entry.after, &Mark::is_reached) ||
      running_blocks_ + entry.work.blocks > kResidentBlocks)
    return false;
  running_blocks_ += entry.work.blocks;
  return entry.has_started = true;
}

Advance Scheduler::advance(Entry& entry) {
  Device& device = *entry.stream->device;
  Advance advance = Advance::ended;
  if (!device.has_crashed && answer([&] { advance = entry.work.resume(device); }) != Result::success)
    device.has_crashed = true;
  if (advance != Advance::ended) return advance;
  running_blocks_ -= entry.work.blocks;
  entry.work = {};
  ++std::exchange(entry.stream, nullptr)->completed;
  return advance;
}

// Returns whether anything has moved.
bool Scheduler::sweep() {
  const bool has_own_queues = is_set("own_queues");
  const bool reorders = is_set("reorders");
  bool has_moved = false;
  // Returns whether the work behind this may go on.
  const auto visit = [&](Entry& entry) {
    if (!start(entry)) return has_own_queues || reorders;
    const Advance result = advance(entry);
    has_moved |= result != Advance::none;
    return result == Advance::ended || !entry.work.holds_queue || has_own_queues;
  };
  if (reorders)
    std::ranges::find_if_not(queue_.rbegin(), queue_.rend(), visit);
  else
    std::ranges::find_if_not(queue_, visit);
  queue_.remove_if([](const Entry& entry) { return entry.stream == nullptr; });
  return has_moved;
}

}  // namespace tutti::fake
