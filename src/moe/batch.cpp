#include "moe/batch.hpp"

#include <algorithm>

namespace tutti::core::moe {
namespace {

constexpr tutti_moe_origin kNoOrigin{-1, -1, -1};

std::size_t choices_per_row(const Shape& shape) {
  return shape.layout == TUTTI_MOE_DEDUPLICATED ? shape.choices : 1;
}

}  // namespace

void Batch::clear_choices(Run run, std::size_t width) {
  std::fill(origins.data() + run.first, origins.data() + run.end, kNoOrigin);
  std::fill(local_ids.data() + run.first * width, local_ids.data() + run.end * width, TUTTI_MOE_NO_EXPERT);
  std::fill(weights.data() + run.first * width, weights.data() + run.end * width, 0);
}

void Batch::clear_aligned_gaps(const Context& context) {
  for (std::size_t expert = 0; expert < routing.counts().size(); ++expert) {
    const Run gap{routing.offsets()[expert] + routing.counts()[expert], routing.offsets()[expert + 1]};
    clear_choices(gap, 1);
    for (const auto& [buffer, unit] :
         {std::pair(&rows, encoding.data_bytes), {&scales, encoding.scales_bytes()}})
      if (unit != 0 && gap.end != gap.first)
        context.row_mover->clear(buffer->data() + gap.first * unit, (gap.end - gap.first) * unit);
  }
}

// A NaN of an earlier step would reach the gradients of experts that multiply whole blocks.
void Batch::clear_batched_gaps(const Context& context) {
  filled_.swap(filled_before_);
  filled_.clear();
  for (std::size_t expert = 0; expert < routing.counts().size(); ++expert)
    if (const std::size_t count = routing.counts()[expert]; count != 0)
      filled_.push_back({routing.offsets()[expert], routing.offsets()[expert] + count});
  for_each_vacated(filled_before_, filled_, [&](Run run) {
    clear_choices({std::min(run.first, origins.size()), std::min(run.end, origins.size())}, 1);
  });
  rows.keep_only(filled_, encoding.data_bytes, context);
  if (encoding.scales != 0) scales.keep_only(filled_, encoding.scales_bytes(), context);
}

void Batch::prepare(const Context& context) {
  const Shape& shape = context.shape;
  const std::size_t count = routing.rows();
  rows.fit(count * encoding.data_bytes, context);
  if (encoding.scales != 0) scales.fit(count * encoding.scales_bytes(), context);
  const std::size_t width = choices_per_row(shape);
  origins.resize(count, kNoOrigin);
  local_ids.resize(count * width, TUTTI_MOE_NO_EXPERT);
  weights.resize(count * width);

  const bool is_deduplicated = shape.layout == TUTTI_MOE_DEDUPLICATED;
  if (is_deduplicated) clear_choices({0, count}, width);
  if (shape.layout == TUTTI_MOE_BATCHED) clear_batched_gaps(context);
  if (shape.alignment > 1) clear_aligned_gaps(context);

  for (int source = 0; source < shape.ranks; ++source) {
    for (const Arrival& arrival : routing.arrivals_from(source)) {
      if (arrival.opens_slot || !is_deduplicated) origins[arrival.row] = {source, arrival.token, arrival.k};
      const std::size_t index = arrival.row * width + (is_deduplicated ? arrival.k : 0);
      local_ids[index] = arrival.local_expert;
      weights[index] = arrival.weight;
    }
  }
}

tutti_moe_view Batch::view(const Shape& shape) const {
  return {.size = sizeof(tutti_moe_view),
          .tokens = choices.tokens,
          .row_count = routing.rows(),
          .rows = rows.data(),
          .type = encoding.type,
          .local_experts = static_cast<int>(routing.counts().size()),
          .counts = routing.counts().data(),
          .offsets = routing.offsets().data(),
          .origins = origins.data(),
          .choices_per_row = choices_per_row(shape),
          .local_ids = local_ids.data(),
          .weights = weights.data(),
          .scales_per_row = encoding.scales,
          .scales = reinterpret_cast<const float*>(scales.data())};
}

}  // namespace tutti::core::moe
