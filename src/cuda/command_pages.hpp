// The pinned memory in which a GPU's kernels find their commands. It is allocated once, since pinning more
// could wait for a kernel that itself waits for commands. Any thread may use it.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "cuda/kernels/commands.hpp"

namespace tutti::core::cuda {

class CommandPages {
 public:
  static constexpr std::size_t kPages = 2048;
  // Half of them are kept for new calls, so that one long call cannot hold those up.
  static constexpr std::size_t kReserved = kPages / 2;
  // Its status, the page that the kernel reads, and the next.
  static constexpr std::size_t kLeastPerFeed = 3;

  // It needs the GPU's Scope.
  CommandPages();

  // Takes none unless there are so many, and then `reserve` more.
  std::vector<Page*> take(std::size_t count, std::size_t reserve = 0);
  void give_back(Page* page) noexcept;

  // There is one for each feed that has its pages.
  BlockLink* take_link() noexcept;
  void give_back(BlockLink* link) noexcept;
  // For FeedJob::first_step. A link that was never used is unlikely to hold it by chance.
  std::uint64_t fresh_steps() { return steps_.fetch_add(kStepsPerLaunch, std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> steps_;
  std::mutex mutex_;
  std::vector<Page*> idle_;
  std::vector<BlockLink*> idle_links_;
};

}  // namespace tutti::core::cuda
