#include "collective/split_steps.hpp"

namespace tutti::core {
namespace {

// Claiming a run takes about as long as copying a tenth of this.
constexpr std::size_t kShortestRun = 32 * kKiB;

}  // namespace

void SplitSteps::copy(CopyKernel kernel, std::byte* to, const std::byte* from, std::size_t bytes) {
  pool_->split(bytes, kShortestRun, [=](std::size_t first, std::size_t length, int /*thread*/) {
    kernel(to + first, from + first, length);
  });
}

void SplitSteps::reduce(ReduceKernel kernel, const Reduction& job, Arithmetic arithmetic, const Step& step,
                        std::span<const std::uint16_t> summands) {
  // Helpers cannot report that memory has run out.
  for (Worker& worker : workers_) {
    worker.sources.resize(summands.size());
    if (!step.whole) worker.partial_sums.reserve(summands.size());
  }
  const std::size_t widening = widening_of(arithmetic.type, arithmetic.op);
  const std::size_t shortest = round_up(kShortestRun / summands.size(), kPage);
  pool_->split(job.bytes, shortest, [&](std::size_t first, std::size_t length, int thread) {
    Worker& worker = workers_[thread];
    for (std::size_t index = 0; index < summands.size(); ++index)
      worker.sources[index] = job.sources[index] + first * (summands[index] == kPartialSum ? widening : 1);
    Reduction part = job;
    part.sources = worker.sources;
    part.bytes = length;
    for (std::byte** const out : {&part.out, &part.second_out})
      if (*out != nullptr) *out += first * (step.partial ? widening : 1);
    step.whole ? kernel(part) : worker.partial_sums.reduce(part, arithmetic, summands, !step.partial);
  });
}

}  // namespace tutti::core
