#include "collective/windows.hpp"

#include <limits>

namespace tutti::compat {

Registry<Window>& windows() {
  static auto* const registry = new Registry<Window>("window");
  return *registry;
}

void* Windows::add(const std::shared_ptr<Rank>& rank, void* memory, std::size_t bytes, bool waits) {
  if (bytes == 0) fail(Fault::bad_value, "the window is empty; it needs at least one byte");
  void* shared = accessible(memory, bytes, "the window");
  const auto block = block_at(memory);
  if (!block || block->shared_base == nullptr || !Range{block->base, block->bytes}.holds(memory, bytes))
    shared = nullptr;
  const auto window = std::make_shared<Window>();
  window->owner = this;
  window->range = {memory, bytes};
  Rank::Task task = [self = shared_from_this(), comm = rank->comm(), window, shared] {
    self->agree(*comm, window, shared);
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
  const std::uint64_t offer = shared == nullptr ? 0 : window->range.bytes;
  std::vector<std::uint64_t> votes{offer, ~offer};
  for (const auto& mapped : mapped_) votes.push_back(mapped->dropped.load(std::memory_order_relaxed) ? 1 : 0);
  require_done(tutti_all_reduce(comm.get(), votes.data(), votes.data(), votes.size(), TUTTI_U64, TUTTI_AND));

  for (std::size_t index = mapped_.size(); index-- > 0;) {
    if (votes[2 + index] == 0) continue;
    require_done(tutti_window_deregister(comm.get(), mapped_[index]->in_library.exchange(nullptr)));
    mapped_.erase(mapped_.begin() + static_cast<std::ptrdiff_t>(index));
  }
  const bool all_offer_the_same = (votes[0] | votes[1]) == std::numeric_limits<std::uint64_t>::max();
  if (offer == 0 || !all_offer_the_same) return;
  tutti_window* made = nullptr;
  require_done(tutti_window_register(comm.get(), &made, shared, window->range.bytes));
  window->in_library.store(made, std::memory_order_release);
  mapped_.push_back(window);
}

}  // namespace tutti::compat
