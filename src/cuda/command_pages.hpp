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

  // It needs the GPU's Scope.
  CommandPages();

  // Takes none unless there are so many, and then `reserve` more.
  std::vector<Page*> take(std::size_t count, std::size_t reserve = 0);
  void give_back(Page* page) noexcept;

  // Device memory for the barriers of the feed whose status lies in this page.
  std::uint64_t* arrivals_of(const Page* page) const { return arrivals_ + (page - first_) * kMostBlocks; }
  // A number from which a feed can count its barriers, and which that memory is unlikely to hold by chance.
  std::uint64_t fresh_start() { return start_.fetch_add(std::uint64_t{1} << 32, std::memory_order_relaxed); }

 private:
  Page* first_ = nullptr;
  std::uint64_t* arrivals_ = nullptr;
  std::atomic<std::uint64_t> start_;
  std::mutex mutex_;
  std::vector<Page*> idle_;
};

}  // namespace tutti::core::cuda
