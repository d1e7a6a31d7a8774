// The windows of one rank. Both vendors register them together, but let each rank drop one by itself.
#pragma once

#include "collective/group.hpp"
#include "host/memory.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

class Windows;

struct Window {
  const Windows* owner;
  Range range;
  std::atomic<bool> dropped{false};
  // By rank, once all have registered it. It is 0 for memory that cannot be shared.
  std::vector<std::size_t> lengths;
  // Null unless peers can reach the memory.
  std::atomic<tutti_window*> in_library{nullptr};
};

Registry<Window>& windows();

class Windows : public std::enable_shared_from_this<Windows> {
 public:
  using Agreed = std::function<void(const Window&)>;

  // Collective. Peers map the memory if it is shareable on every rank. Then `agreed` runs, perhaps on another
  // thread. Returns a handle.
  void* add(const std::shared_ptr<Rank>& rank, void* memory, std::size_t bytes, bool waits,
            Agreed agreed = {});
  // The same for memory that the library knows as `shared`, unless that is null.
  void* add(const std::shared_ptr<Rank>& rank, Range range, void* shared, bool waits, Agreed agreed);
  static void drop(void* handle) { windows().take(handle)->dropped.store(true, std::memory_order_relaxed); }
  ~Windows();

 private:
  void agree(const Communicator& comm, const std::shared_ptr<Window>& window, void* shared);

  // Equal on all ranks. Only tasks touch it.
  std::vector<std::shared_ptr<Window>> mapped_;
};

}  // namespace tutti::compat
#pragma GCC visibility pop
