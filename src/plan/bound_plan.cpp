#include "plan/bound_plan.hpp"

namespace tutti::core {
namespace {

// Below these, a kernel's vector loop would not run.
constexpr std::size_t kShortCopyBytes = 2 * kCacheLine;
constexpr std::size_t kShortSumBytes = 32;

Way way_of(const Step& step, std::size_t bytes, Operator op) {
  switch (step.action) {
    case Action::acquire: return Way::acquire;
    case Action::post: return Way::post;
    case Action::wait: return Way::wait;
    case Action::release: return Way::release;
    case Action::copy:
      if (bytes == 0) return Way::skip;
      return step.destinations == 1 && bytes < kShortCopyBytes ? Way::short_copy : Way::copy;
    case Action::reduce:
      if (bytes == 0) return Way::skip;
      return step.whole && step.sources == 2 && step.destinations == 1 && op == Operator::sum &&
                     bytes < kShortSumBytes
                 ? Way::short_sum
                 : Way::reduce;
    default: return Way::network;
  }
}

Store store_for(Place place, std::size_t bytes, const Cursor& cursor, const RankLayout& layout) {
  const Geometry& geometry = cursor.geometry;
  if (place.space == Space::cell) {
    if (geometry.streams_to_far_peers) return Store::for_far_readers;
    if (cursor.plan->outline.pool == Pool::exchange && bytes <= layout.demoted_bytes) return Store::demoted;
  }
  if (!geometry.beyond_cache) return Store::cached;
  if (place.space != Space::out || cursor.binding->overwrites_input) return Store::from_memory;
  return cursor.position < geometry.cached_front ? Store::cached : Store::streaming;
}

BoundOperand bind_operand(Place place, std::size_t bytes, const Cursor& cursor, const RankLayout& layout) {
  const Store store = store_for(place, bytes, cursor, layout);
  const std::size_t in_slot = place.block * cursor.geometry.cell_bytes;
  if (place.space == Space::cell)
    return {layout.cluster.local_rank(place.rank) * layout.region_bytes + in_slot, kSlotBase, store};
  if (place.space == Space::spare) return {in_slot, kSpareBase, store};
  if (place.rank == layout.rank)
    return {cursor.layout(place).offset(place.block) + cursor.offset(place),
            place.space == Space::in ? kInputBase : kOutputBase, store};
  const std::size_t slice = cursor.plan->outline.slices > 1 ? place.block * cursor.geometry.block_bytes : 0;
  return {slice + cursor.offset(place), peer_base(place.rank, place.space), store};
}

}  // namespace

void BoundPlan::bind(const Cursor& cursor, int lap, const RankLayout& layout) {
  const Plan& plan = *cursor.plan;
  steps_.resize(plan.steps.size());
  operands_.resize(plan.operands[lap].size());
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const Step& step = plan.steps[index];
    const std::size_t count = step.destinations + step.sources;
    const std::size_t bytes = count == 0                      ? 0
                              : step.action == Action::reduce ? cursor.length(step)
                                                              : cursor.stored_length(step);
    steps_[index] = {step, way_of(step, bytes, cursor.binding->arithmetic.op), bytes,
                     operands_.data() + step.first_operand,
                     (layout.cluster.local_rank(step.peer) - layout.cluster.local_rank(layout.rank)) *
                         static_cast<std::ptrdiff_t>(layout.region_bytes)};
    for (std::size_t at = step.first_operand; at < step.first_operand + count; ++at)
      operands_[at] = bind_operand(plan.operands[lap][at], bytes, cursor, layout);
  }
}

}  // namespace tutti::core
