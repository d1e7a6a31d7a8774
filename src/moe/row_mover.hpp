// Moves, quantizes and sums the rows of one exchange. This one does so at once, in host memory. Another may
// put its work off until finish(), so within one step no piece of work may depend on another.
#pragma once

#include <memory>

#include "kernels/kernels.hpp"
#include "moe/window_map.hpp"

namespace tutti::core {
struct Communicator;
}

namespace tutti::core::moe {

struct Context;

class RowMover {
 public:
  // Keeps alive the copies that prepare_inputs() has made.
  using Tables = std::shared_ptr<const void>;

  RowMover() = default;
  RowMover(const RowMover&) = delete;
  RowMover& operator=(const RowMover&) = delete;
  virtual ~RowMover() = default;

  // Where the first `bytes` of an area lie. If it is this rank's and longer than before, what it held is
  // lost.
  virtual std::byte* rows_in(const Context& context, Area area, std::size_t bytes);
  // All that this rank's area for outputs has at present.
  virtual std::span<const std::byte> room(const Context& context, int region) const;
  // Once all peers have posted a round.
  virtual void prepare_to_read(const Context& /*context*/, Direction /*direction*/, int /*region*/) {}

  // Otherwise a link cannot send the caller's rows as they lie.
  virtual bool works_on_host() const { return true; }
  // Refuses a call that it could not serve now.
  virtual void require_ready() const {}
  // Refuse rows that it cannot reach, and point the ids, masks and weights at memory that the host can read.
  virtual Tables prepare_inputs(tutti_moe_tokens& /*tokens*/, const Shape& /*shape*/) { return {}; }
  virtual Tables prepare_inputs(tutti_moe_results& /*results*/, const Shape& /*shape*/, std::size_t /*rows*/,
                                std::size_t /*tokens*/) {
    return {};
  }

  // Most of memory that is not dense is never touched.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes, bool is_dense);
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes, bool past_cache) {
    (past_cache ? kernels_.streaming_copy : kernels_.copy)(to, from, bytes);
  }
  virtual void clear(std::byte* memory, std::size_t bytes) { std::fill_n(memory, bytes, std::byte{}); }
  virtual void quantize(const Quantization& row, tutti_type from, tutti_type to) {
    (to == TUTTI_I8 ? kernels_.rows[from].to_int8 : kernels_.rows[from].to_fp8)(row);
  }
  virtual void sum(const WeightedSum& row, tutti_type type) { kernels_.rows[type].weighted_sum(row); }
  virtual void finish(Communicator& /*comm*/, const Signature& /*call*/) {}

 private:
  const Kernels& kernels_ = best_kernels();
};

}  // namespace tutti::core::moe
