// Runs the GPU kernels' own bodies on the processor.
#pragma once

#include <tutti/tutti.h>

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "cuda/kernels/commands.hpp"

namespace tutti::test {

struct Grid {
  unsigned blocks;
  unsigned threads;
};

// `job` is of the type that the kernel's name calls for. Blocks run last to first, since a GPU keeps no
// order.
void simulate(std::string_view kernel, const void* job, Grid grid);
void simulate_reduce(const core::cuda::ReduceJob& job, tutti_type type, Grid grid);

// The kernel `run`. Each block goes as far as it can before the next one moves, which shows a missing
// barrier.
class SimulatedRun {
 public:
  enum class State : std::uint8_t { waiting, moved, ended, trapped };
  // May change the page that a block has fetched. It is told whether the block is the first of its feed.
  using Inspect = std::function<void(core::cuda::Page&, bool)>;

  SimulatedRun(const core::cuda::RunJob& job, Grid grid);
  SimulatedRun(const SimulatedRun&) = delete;
  SimulatedRun& operator=(const SimulatedRun&) = delete;
  ~SimulatedRun();

  // `resting` has a bit for each of the blocks that are left, and those do not move.
  State resume(const Inspect& inspect, std::uint64_t resting = 0);

 private:
  struct RunningBlock;

  core::cuda::RunJob job_;
  std::vector<std::unique_ptr<RunningBlock>> blocks_;
};

}  // namespace tutti::test
