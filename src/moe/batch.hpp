// All that one dispatch leaves on a rank. An exchange uses its batches again, and so keeps their pages.
#pragma once

#include <atomic>

#include "moe/routing.hpp"
#include "moe/row_buffer.hpp"

namespace tutti::core::moe {

class Exchange;

struct Batch {
  // Allocates the routing's rows, and describes them.
  void prepare(const Context& context);
  tutti_moe_view view(const Shape& shape) const;

  // Null while no caller holds the batch.
  std::shared_ptr<Exchange> exchange;
  std::atomic<bool> is_held{false};
  // The round of its dispatch, which is equal on all ranks.
  std::uint64_t number = 0;
  bool has_arrived = false;
  // It repeats the routes of another.
  bool is_replay = false;

  Encoding encoding{};
  Choices choices;
  Routing routing;

  RowBuffer rows;
  RowBuffer scales;
  std::vector<tutti_moe_origin> origins;
  std::vector<std::int32_t> local_ids;
  std::vector<float> weights;

 private:
  void clear_choices(Run run, std::size_t width);
  void clear_aligned_gaps(const Context& context);
  void clear_batched_gaps(const Context& context);

  // Each expert's rows in the batched layout, in this dispatch and the one before.
  std::vector<Run> filled_;
  std::vector<Run> filled_before_;
};

}  // namespace tutti::core::moe
