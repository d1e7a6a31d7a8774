// Runs the copies and sums of a long call on several threads. They split the elements and never the operands,
// so the bits are those of one thread.
#pragma once

#include <memory>
#include <vector>

#include "base/thread_pool.hpp"
#include "collective/partial_sums.hpp"
#include "plan/plan.hpp"

namespace tutti::core {

class SplitSteps {
 public:
  SplitSteps(std::shared_ptr<ThreadPool> pool, const Kernels& kernels)
      : pool_(std::move(pool)), workers_(pool_ ? pool_->threads() : 0, Worker{PartialSums(kernels)}) {}

  // The rest needs this.
  bool has_threads() const { return pool_ != nullptr; }
  void copy(CopyKernel kernel, std::byte* to, const std::byte* from, std::size_t bytes);
  // `kernel` serves if the step is whole.
  void reduce(ReduceKernel kernel, const Reduction& job, Arithmetic arithmetic, const Step& step,
              std::span<const std::uint16_t> summands);

 private:
  struct Worker {
    PartialSums partial_sums;
    std::vector<const std::byte*> sources{};
  };

  std::shared_ptr<ThreadPool> pool_;
  // By thread.
  std::vector<Worker> workers_;
};

}  // namespace tutti::core
