// Moves the rows of a long step on several threads. Each row is the work of one, so the bits are the same.
#pragma once

#include <variant>

#include "base/thread_pool.hpp"
#include "moe/row_mover.hpp"

namespace tutti::core::moe {

class ThreadedRowMover final : public RowMover {
 public:
  explicit ThreadedRowMover(std::shared_ptr<ThreadPool> pool) : pool_(std::move(pool)) {}

  void copy(std::byte* to, const std::byte* from, std::size_t bytes, bool past_cache) override;
  void quantize(const Quantization& row, tutti_type from, tutti_type to) override;
  void sum(const WeightedSum& row, tutti_type type) override;
  void finish(Communicator& comm, const Signature& call) override;

 private:
  struct CopyJob {
    std::byte* to;
    const std::byte* from;
    std::size_t bytes;
    bool past_cache;
  };
  struct QuantizeJob {
    Quantization row;
    tutti_type from;
    tutti_type to;
  };
  // Its rows and weights lie in `rows_` and `weights_`.
  struct SumJob {
    std::size_t first;
    std::size_t terms;
    std::byte* out;
    std::size_t count;
    tutti_type type;
  };
  using Job = std::variant<CopyJob, QuantizeJob, SumJob>;

  // The start of a step is done at once, so a short one pays nothing.
  bool defers(std::size_t bytes) { return (bytes_ += bytes) > kShortestSharedCall / 2; }
  void run(const Job& job);

  std::shared_ptr<ThreadPool> pool_;
  std::size_t bytes_ = 0;
  std::vector<Job> jobs_;
  std::vector<const std::byte*> rows_;
  std::vector<float> weights_;
};

}  // namespace tutti::core::moe
