// Does the row work of dispatch and combine with kernels: one launch for each kind of work in a step. The
// host decides where rows go, so it waits for the stream at the end of each step.
#pragma once

#include "comm/communicator.hpp"
#include "cuda/kernels/jobs.hpp"
#include "cuda/row_memory.hpp"
#include "cuda/submission.hpp"
#include "moe/row_mover.hpp"

namespace tutti::core::cuda {

class DeviceRowMover final : public moe::RowMover {
 public:
  DeviceRowMover(const Queue& queue, const std::shared_ptr<Communicator>& comm);

  void place(std::shared_ptr<RowMemory> memory) { memory_ = std::move(memory); }

  std::byte* rows_in(const moe::Context& context, moe::Area area, std::size_t bytes) override;
  std::span<const std::byte> room(const moe::Context& context, int region) const override {
    return memory_->room(context, region);
  }
  void prepare_to_read(const moe::Context& context, moe::Direction direction, int region) override;

  bool works_on_host() const override { return false; }
  void require_ready() const override;
  Tables prepare_inputs(tutti_moe_tokens& tokens, const moe::Shape& shape) override;
  Tables prepare_inputs(tutti_moe_results& results, const moe::Shape& shape, std::size_t rows,
                        std::size_t tokens) override;

  std::shared_ptr<std::byte> allocate(std::size_t bytes, bool is_dense) override;
  void copy(std::byte* to, const std::byte* from, std::size_t bytes, bool /*past_cache*/) override {
    spans_.push_back({to, from, bytes});
  }
  void clear(std::byte* memory, std::size_t bytes) override { spans_.push_back({memory, nullptr, bytes}); }
  void quantize(const Quantization& row, tutti_type from, tutti_type to) override;
  void sum(const WeightedSum& row, tutti_type type) override;
  void finish(Communicator& comm, const Signature& call) override;

 private:
  class Fetch;
  class Dropped;

  void require_rows(const void* rows, std::size_t count, std::size_t element, const char* name) const;

  Queue queue_;
  std::weak_ptr<Communicator> comm_;
  std::shared_ptr<Dropped> dropped_;
  std::shared_ptr<RowMemory> memory_;

  // The work of the present step. All its rows are alike.
  tutti_type type_ = TUTTI_F32;
  std::vector<Span> spans_;
  QuantizeJob quantization_{};
  std::vector<QuantizedRow> quantized_;
  std::size_t columns_ = 0;
  std::vector<SummedRow> summed_;
  std::vector<Term> terms_;
};

}  // namespace tutti::core::cuda
