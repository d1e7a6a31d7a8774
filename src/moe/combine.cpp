#include "moe/combine.hpp"

#include <cstring>

namespace tutti::core::moe {
namespace {

class Terms {
 public:
  void add(const std::byte* row, float weight) {
    rows_[count_] = row;
    weights_[count_++] = weight;
  }
  void sum_into(std::byte* out, const Context& context) const {
    context.row_mover->sum({{rows_.data(), count_}, weights_.data(), out, context.shape.hidden},
                           context.shape.type);
  }

 private:
  // The chosen experts, the shared ones, and what the caller adds.
  static constexpr std::size_t kMost = 2 * TUTTI_MOE_MAX_CHOICES + 2;

  std::array<const std::byte*, kMost> rows_;
  std::array<float, kMost> weights_;
  std::size_t count_ = 0;
};

bool were_dispatched(const float* weights, const Choices& choices, const Shape& shape) {
  if (choices.weights.empty()) return choices.tokens == 0;
  for (std::size_t token = 0; token < choices.tokens; ++token)
    if (std::memcmp(weights + token * shape.top_k, &choices.weights[token * shape.choices],
                    shape.top_k * sizeof(float)) != 0)
      return false;
  return true;
}

bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(a);
  const auto second = reinterpret_cast<std::uintptr_t>(b);
  return a_bytes != 0 && b_bytes != 0 && first < second + b_bytes && second < first + a_bytes;
}

}  // namespace

tutti_moe_results checked_results(tutti_moe_results results, const Batch& batch, const Context& context,
                                  std::span<const std::byte> private_room) {
  const Shape& shape = context.shape;
  const std::size_t rows_bytes = batch.routing.rows() * shape.row_bytes;
  const std::size_t out_bytes = batch.choices.tokens * shape.row_bytes;
  if (results.rows == nullptr && batch.routing.arrivals() != 0)
    fail(TUTTI_INVALID_ARGUMENT, "the experts' outputs are NULL but must have {} rows", batch.routing.rows());
  if (results.out == nullptr && out_bytes != 0)
    fail(TUTTI_INVALID_ARGUMENT, "`out` is NULL but must have {} rows", batch.choices.tokens);
  const auto straddles_out = [&](const void* shared) {
    return shared != nullptr && shared != results.out && overlap(results.out, out_bytes, shared, out_bytes);
  };
  if (overlap(results.out, out_bytes, results.rows, rows_bytes) || straddles_out(results.shared) ||
      straddles_out(results.second_shared))
    fail(TUTTI_INVALID_ARGUMENT, "`out` overlaps an input; it may only be the same memory as `shared`");
  // Part of the lent outputs would be copied over another part.
  std::array<std::span<const std::byte>, kRoundsInFlight + 1> rooms{private_room};
  for (int region = 0; region < kRoundsInFlight; ++region)
    rooms[region + 1] = context.row_mover->room(context, region);
  const bool is_lent = std::ranges::count(rooms, results.rows, &std::span<const std::byte>::data) != 0;
  for (const auto room : rooms)
    if (overlap(results.out, out_bytes, room.data(), room.size()) ||
        (!is_lent && overlap(results.rows, rows_bytes, room.data(), room.size())))
      fail(TUTTI_INVALID_ARGUMENT, "the room in the window serves only as the whole of the experts' outputs");
  if (shape.layout == TUTTI_MOE_DEDUPLICATED) {
    if (results.weights != nullptr)
      fail(TUTTI_INVALID_ARGUMENT,
           "in the deduplicated layout the experts' rank applies the weights; give them to dispatch instead");
    results.presum = 0;
  }
  if (results.presum != 0 && results.weights != nullptr &&
      !were_dispatched(results.weights, batch.choices, shape))
    fail(TUTTI_INVALID_ARGUMENT,
         "pre-summing needs the weights on the experts' ranks; give them to dispatch");
  return results;
}

bool OutputsOut::is_sent(const Arrival& arrival) const {
  return arrival.opens_slot || (results_.presum == 0 && context_.shape.layout != TUTTI_MOE_DEDUPLICATED);
}

void OutputsOut::presum(int source, std::byte* sums) const {
  const std::size_t row_bytes = context_.shape.row_bytes;
  for (auto rest = batch_.routing.arrivals_from(source); !rest.empty();) {
    std::byte* const sum = sums + rest.front().slot * row_bytes;
    Terms terms;
    do {
      terms.add(static_cast<const std::byte*>(results_.rows) + rest.front().row * row_bytes,
                rest.front().weight);
      rest = rest.subspan(1);
    } while (!rest.empty() && !rest.front().opens_slot);
    terms.sum_into(sum, context_);
  }
}

void OutputsOut::copy_inputs(std::byte* outputs) {
  const Shape& shape = context_.shape;
  const auto* const rows = static_cast<const std::byte*>(std::exchange(kept_.rows, outputs));
  for (const Arrival& arrival : batch_.routing.arrivals_from(context_.rank))
    if (rows != outputs && (arrival.opens_slot || shape.layout != TUTTI_MOE_DEDUPLICATED))
      context_.row_mover->copy(outputs + arrival.place * shape.row_bytes,
                               rows + arrival.row * shape.row_bytes, shape.row_bytes, false);
  if (kept_.weights != nullptr) {
    copies_->weights.assign(kept_.weights, kept_.weights + batch_.choices.tokens * shape.top_k);
    kept_.weights = copies_->weights.data();
  }
  const std::size_t bytes = batch_.choices.tokens * shape.row_bytes;
  for (RowBuffer* buffer = copies_->shared.data();
       const void** shared : {&kept_.shared, &kept_.second_shared}) {
    if (*shared == nullptr || bytes == 0) continue;
    buffer->fit(bytes, context_);
    context_.row_mover->copy(buffer->data(), static_cast<const std::byte*>(*shared), bytes, false);
    *shared = buffer++->data();
  }
}

// Within one call, this rank's own tokens find their outputs where the caller has them.
void OutputsOut::write(int region) {
  const auto* const rows = static_cast<const std::byte*>(results_.rows);
  const std::size_t row_bytes = context_.shape.row_bytes;
  const Routing& routing = batch_.routing;
  const bool presums = results_.presum != 0;
  std::byte* const outputs = presums && copies_ == nullptr
                                 ? nullptr
                                 : context_.rows_in({Area::Kind::outputs, context_.rank, region},
                                                    routing.places_on(context_.rank) * row_bytes);
  std::byte* const sums = presums ? context_.rows_in({Area::Kind::sums, context_.rank, region},
                                                     routing.slots_on(context_.rank) * row_bytes)
                                  : nullptr;
  const bool past_cache =
      peers_are_far_ ||
      context_.is_past_cache(std::min(batch_.routing.rows(), batch_.routing.arrivals()) * row_bytes);
  if (copies_ != nullptr) copy_inputs(outputs);
  for (int source = 0; source < context_.shape.ranks; ++source) {
    if (source == context_.rank) continue;
    if (presums) {
      presum(source, sums);
    } else if (rows != outputs && (context_.is_near(source) || !context_.row_mover->works_on_host())) {
      for (const Arrival& arrival : batch_.routing.arrivals_from(source))
        if (is_sent(arrival))
          context_.row_mover->copy(outputs + arrival.place * row_bytes, rows + arrival.row * row_bytes,
                                   row_bytes, past_cache);
    }
  }
}

void OutputsOut::forward(int region, int peer, WindowLink& link) {
  const std::size_t row_bytes = context_.shape.row_bytes;
  std::byte* const window = context_.window_of(context_.rank);
  const auto row_of = [&](const Arrival& arrival) {
    if (results_.presum != 0) return window + context_.map.sums(region) + arrival.slot * row_bytes;
    if (!context_.row_mover->works_on_host())
      return window + context_.map.outputs(region) + arrival.place * row_bytes;
    return static_cast<std::byte*>(const_cast<void*>(results_.rows)) + arrival.row * row_bytes;
  };
  blocks_.clear();
  for (const Arrival& arrival : batch_.routing.arrivals_from(peer))
    if (is_sent(arrival)) blocks_.push_back({row_of(arrival), row_bytes});
  link.write(
      context_.address(context_.map.returns(region) + batch_.routing.first_return_to(peer) * row_bytes),
      blocks_);
}

void OutputsIn::read(int region) {
  const Routing& routing = batch_.routing;
  const std::size_t row_bytes = context_.shape.row_bytes;
  bases_.resize(context_.shape.ranks);
  for (int peer = 0; peer < context_.shape.ranks; ++peer) {
    if (peer == context_.rank) continue;
    if (!context_.is_near(peer))
      bases_[peer] =
          context_.rows_in({Area::Kind::returns, context_.rank, region}, routing.returns() * row_bytes) +
          routing.first_return_from(peer) * row_bytes;
    else if (results_.presum != 0)
      bases_[peer] = context_.rows_in({Area::Kind::sums, peer, region}, routing.slots_on(peer) * row_bytes);
    else
      bases_[peer] =
          context_.rows_in({Area::Kind::outputs, peer, region}, routing.places_on(peer) * row_bytes);
  }
  bases_[context_.rank] = static_cast<const std::byte*>(results_.rows);
  own_rows_in_window_ = context_.is_room(results_.rows, region);
  for (std::size_t token = 0; token < batch_.choices.tokens; ++token) sum(token);
}

float OutputsIn::weight_of(std::size_t token, std::size_t k) const {
  const Shape& shape = context_.shape;
  const auto top_k = static_cast<std::size_t>(shape.top_k);
  if (results_.weights != nullptr) return k < top_k ? results_.weights[token * top_k + k] : 1;
  return batch_.choices.weights.empty() ? 1 : batch_.choices.weights[token * shape.choices + k];
}

void OutputsIn::sum(std::size_t token) {
  const Shape& shape = context_.shape;
  Terms terms;
  for (std::size_t k = 0, index = token * shape.choices; k < shape.choices; ++k, ++index) {
    if (batch_.choices.copies[index] < 0) continue;
    const int holder = shape.placement.rank_of(batch_.choices.copies[index]);
    const Departure departure = batch_.routing.departures()[index];
    const bool is_summed =
        shape.layout == TUTTI_MOE_DEDUPLICATED || (results_.presum != 0 && holder != context_.rank);
    const std::int32_t row = is_summed                                         ? departure.slot
                             : holder == context_.rank && !own_rows_in_window_ ? departure.row
                                                                               : departure.place;
    if (row < 0) continue;
    const std::byte*& base = bases_[holder];
    terms.add(
        context_.is_near(holder) ? base + row * shape.row_bytes : std::exchange(base, base + shape.row_bytes),
        is_summed ? 1 : weight_of(token, k));
  }
  for (const void* shared : {results_.shared, results_.second_shared})
    if (shared != nullptr && batch_.choices.active[token] != 0)
      terms.add(static_cast<const std::byte*>(shared) + token * shape.row_bytes, 1);
  terms.sum_into(static_cast<std::byte*>(results_.out) + token * shape.row_bytes, context_);
}

}  // namespace tutti::core::moe
