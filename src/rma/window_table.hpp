// The registered windows of one communicator. Only the call that has the turn changes or searches it.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "plan/layout.hpp"
#include "shm/shared_memory.hpp"

namespace tutti::core {

struct Window {
  struct View {
    std::shared_ptr<Mapping> mapping;
    std::byte* base;
  };

  // Equal on all ranks.
  std::uint64_t id = 0;
  std::size_t bytes = 0;
  // By rank, and empty for those that this rank shares no memory with.
  std::vector<View> views;
};

// Window 0 stands for a buffer that nobody reads, or over a network for the signals of a pair of ranks.
struct WindowAddress {
  std::uint64_t window = 0;
  std::uint64_t offset = 0;
};

class WindowTable {
 public:
  bool empty() const { return windows_.empty(); }

  std::uint64_t take_id() { return ++last_id_; }
  void add(std::shared_ptr<Window> window);
  void remove(const Window& window);
  // Refuses a pointer that is no window of this table. Any thread may call it.
  std::shared_ptr<const Window> find(const Window* window) const;

  // Empty unless one window of `rank`, the caller, holds the whole buffer.
  std::optional<WindowAddress> locate(int rank, const Layout& layout) const;
  std::byte* resolve(int rank, WindowAddress address) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Window>> windows_;
  std::uint64_t last_id_ = 0;
};

}  // namespace tutti::core
