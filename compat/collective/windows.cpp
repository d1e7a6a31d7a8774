#include "collective/windows.hpp"

#include <algorithm>
#include <limits>

namespace tutti::compat {

Registry<Window>& windows() {
  static auto* const registry = new Registry<Window>("window");
  return *registry;
}

void* Windows::add(const std::shared_ptr<Rank>& rank, void* memory, std::size_t bytes, bool waits,
                   Agreed agreed) {
  if (bytes == 0) fail(Fault::bad_value, "the window is empty; it needs at least one byte");
  void* shared = accessible(memory, bytes, "the window");
  const auto block = block_at(memory);
  if (!block || block->shared_base == nullptr || !Range{block->base, block->bytes}.holds(memory, bytes))
    shared = nullptr;
  return add(rank, {memory, bytes}, shared, waits, std::move(agreed));
}

void* Windows::add(const std::shared_ptr<Rank>& rank, Range range, void* shared, bool waits, Agreed agreed) {
  const auto window = std::make_shared<Window>();
  window->owner = this;
  window->range = range;
  Rank::Task task = [self = shared_from_this(), comm = rank->comm(), window, shared,
                     agreed = std::move(agreed)] {
    self->agree(*comm, window, shared);
    if (agreed) agreed(*window);
  };
  if (waits)
    before_calls_of_group([done = rank->start(std::move(task))] { done.get(); });
  else
    rank->start_in_background(std::move(task));
  return windows().add(window);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a handle that was just found can be dropped.
Windows::~Windows() {
  while (void* const handle = windows().find_if([&](const Window& window) { return window.owner == this; }))
    drop(handle);
}

// Ending a window is collective for the library, so those that all ranks have dropped end here.
void Windows::agree(const Communicator& comm, const std::shared_ptr<Window>& window, void* shared) {
  const int ranks = comm.size();
  std::vector<std::uint64_t> votes(ranks, std::numeric_limits<std::uint64_t>::max());
  votes[comm.rank()] = shared == nullptr ? 0 : window->range.bytes;
  for (const auto& mapped : mapped_) votes.push_back(mapped->dropped.load(std::memory_order_relaxed) ? 1 : 0);
  require_done(tutti_all_reduce(comm.get(), votes.data(), votes.data(), votes.size(), TUTTI_U64, TUTTI_AND));

  for (std::size_t index = mapped_.size(); index-- > 0;) {
    if (votes[ranks + index] == 0) continue;
    require_done(tutti_window_deregister(comm.get(), mapped_[index]->in_library.exchange(nullptr)));
    mapped_.erase(mapped_.begin() + static_cast<std::ptrdiff_t>(index));
  }
  window->lengths.assign(votes.begin(), votes.begin() + ranks);
  // The library's windows are equally long on all ranks, but peers map the rest of the block too.
  const std::size_t shortest = std::ranges::min(window->lengths);
  if (shortest == 0) return;
  tutti_window* made = nullptr;
  require_done(tutti_window_register(comm.get(), &made, shared, shortest));
  window->in_library.store(made, std::memory_order_release);
  mapped_.push_back(window);
}

}  // namespace tutti::compat
