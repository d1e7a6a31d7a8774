// One run of a kernel. Its stream's thread takes the blocks in ascending order, so that barriers between
// ranks meet. More threads join only if blocks wait for each other.
#pragma once

#include <tutti_compat/kernel/runtime.h>

#include <atomic>
#include <barrier>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "host/failure.hpp"

namespace tutti::compat::kernel {

inline constexpr unsigned kMostThreads = 1024;
inline constexpr dim3 kLargestBlock(1024, 1024, 64);
inline constexpr dim3 kLargestGrid(INT_MAX, 65535, 65535);
inline constexpr std::size_t kMostSharedBytes = 227 << 10;
inline constexpr std::size_t kMostResidentBlocks = 1024;

inline std::uint64_t volume(dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

inline uint3 position_of(std::uint64_t index, dim3 size) {
  if (index < size.x) return {static_cast<unsigned>(index), 0, 0};
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a launch has no empty dimension.
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

struct Launch {
  // Fails if no device could run it.
  Launch(const tutti_compat::Kernel& kernel, const tutti_compat::Configuration& configuration);

  const char* name;
  void (*run)(const void* arguments);
  std::vector<std::byte> arguments;
  dim3 grid;
  dim3 block;
  bool is_cooperative;
};

class Grid {
 public:
  // Throws the first failure of a thread.
  static void run(const Launch& launch);

  const Launch& launch() const { return launch_; }
  // Empty once all are taken, or one has failed.
  std::optional<std::uint64_t> take_block();
  // Starts a further thread of the host, if blocks are left.
  void add_worker();
  // For the blocks of a cooperative launch.
  void sync() { barrier_->arrive_and_wait(); }

  void fail_with(const Failure& failure);
  bool has_failed() const { return has_failed_.load(std::memory_order_relaxed); }

 private:
  explicit Grid(const Launch& launch);
  void work();
  void join_workers();

  const Launch& launch_;
  const std::uint64_t blocks_;
  std::atomic<std::uint64_t> next_block_{0};
  std::atomic<bool> has_failed_{false};
  // Set before a second worker starts.
  std::atomic<bool> is_shared_{false};
  std::optional<std::barrier<>> barrier_;
  std::mutex mutex_;
  std::deque<std::thread> workers_;
  std::optional<Failure> failure_;
};

}  // namespace tutti::compat::kernel
