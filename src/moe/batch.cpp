#include "moe/batch.hpp"

#include <algorithm>

namespace tutti::core::moe {
namespace {

std::size_t choices_per_row(const Shape& shape) {
  return shape.layout == TUTTI_MOE_DEDUPLICATED ? shape.choices : 1;
}

}  // namespace

void Room::fit(std::size_t wanted, const Site& site) {
  if (memory && wanted <= bytes) return;
  // The next batch is of about this size, and most of a batched layout is never touched.
  const bool is_dense = site.shape.layout != TUTTI_MOE_BATCHED;
  const std::size_t ample = round_up(is_dense ? wanted + wanted / 4 + 1 : wanted + 1, kPage);
  memory.reset();
  memory = site.porter->allocate(ample, is_dense);
  bytes = ample;
}

void Batch::furnish(const Site& site) {
  const Shape& shape = site.shape;
  const std::size_t count = routing.rows();
  rows.fit(count * encoding.data_bytes, site);
  if (encoding.scales != 0) scales.fit(count * encoding.scales_bytes(), site);
  const std::size_t width = choices_per_row(shape);
  origins.resize(count);
  local_ids.resize(count * width);
  weights.resize(count * width);

  const auto clear_choices = [&](std::size_t first, std::size_t end) {
    std::fill(local_ids.data() + first * width, local_ids.data() + end * width, TUTTI_MOE_NO_EXPERT);
    std::fill(weights.data() + first * width, weights.data() + end * width, 0);
  };
  if (shape.layout == TUTTI_MOE_DEDUPLICATED) clear_choices(0, count);
  for (std::size_t expert = 0; shape.alignment > 1 && expert < routing.counts().size(); ++expert) {
    const std::size_t first = routing.offsets()[expert] + routing.counts()[expert];
    const std::size_t end = routing.offsets()[expert + 1];
    clear_choices(first, end);
    std::fill(origins.data() + first, origins.data() + end, tutti_moe_origin{-1, -1, -1});
    for (const auto& [room, unit] :
         {std::pair(&rows, encoding.data_bytes), {&scales, encoding.scales_bytes()}})
      if (unit != 0 && end != first)
        site.porter->clear(room->memory.get() + first * unit, (end - first) * unit);
  }

  const bool is_deduplicated = shape.layout == TUTTI_MOE_DEDUPLICATED;
  for (int source = 0; source < shape.ranks; ++source) {
    for (const Arrival& arrival : routing.arrivals_from(source)) {
      if (arrival.opens_parcel || !is_deduplicated) origins[arrival.row] = {source, arrival.token, arrival.k};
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
          .rows = rows.memory.get(),
          .type = encoding.type,
          .local_experts = static_cast<int>(routing.counts().size()),
          .counts = routing.counts().data(),
          .offsets = routing.offsets().data(),
          .origins = origins.data(),
          .choices_per_row = choices_per_row(shape),
          .local_ids = local_ids.data(),
          .weights = weights.data(),
          .scales_per_row = encoding.scales,
          .scales = reinterpret_cast<const float*>(scales.memory.get())};
}

}  // namespace tutti::core::moe
