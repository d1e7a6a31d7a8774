// The registered windows of one communicator. Only the call that has the turn changes or searches it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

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

// Over a network, window 0 stands for the signals of a pair of ranks.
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

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Window>> windows_;
  std::uint64_t last_id_ = 0;
};

}  // namespace tutti::core
