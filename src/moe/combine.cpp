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
  void sum_into(std::byte* out, const Site& site) const {
    site.row_mover->sum({{rows_.data(), count_}, weights_.data(), out, site.shape.hidden}, site.shape.type);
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

tutti_moe_results checked_results(tutti_moe_results results, const Batch& batch, const Site& site) {
  const Shape& shape = site.shape;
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
  // Part of the lent room would be copied over another part of it.
  const std::byte* const window = site.hold_of(site.rank);
  bool is_lent_room = false;
  for (int region = 0; region < kRoundsInFlight; ++region)
    is_lent_room |= results.rows == window + site.map.outputs(region);
  if (overlap(results.out, out_bytes, window, site.map.bytes()) ||
      (!is_lent_room && overlap(results.rows, rows_bytes, window, site.map.bytes())))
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
  return arrival.opens_parcel || (results_.presum == 0 && site_.shape.layout != TUTTI_MOE_DEDUPLICATED);
}

void OutputsOut::presum(int source, std::byte* sums) const {
  const std::size_t row_bytes = site_.shape.row_bytes;
  for_each_parcel(batch_.routing.arrivals_from(source), [&](std::span<const Arrival> parcel) {
    Terms terms;
    for (const Arrival& arrival : parcel)
      terms.add(static_cast<const std::byte*>(results_.rows) + arrival.row * row_bytes, arrival.weight);
    terms.sum_into(sums + parcel.front().parcel * row_bytes, site_);
  });
}

void OutputsOut::copy_inputs(std::byte* outputs) {
  const Shape& shape = site_.shape;
  const auto* const rows = static_cast<const std::byte*>(std::exchange(kept_.rows, outputs));
  for (const Arrival& arrival : batch_.routing.arrivals_from(site_.rank))
    if (rows != outputs && (arrival.opens_parcel || shape.layout != TUTTI_MOE_DEDUPLICATED))
      site_.row_mover->copy(outputs + arrival.place * shape.row_bytes, rows + arrival.row * shape.row_bytes,
                            shape.row_bytes, false);
  if (kept_.weights != nullptr) {
    copies_->weights.assign(kept_.weights, kept_.weights + batch_.choices.tokens * shape.top_k);
    kept_.weights = copies_->weights.data();
  }
  const std::size_t bytes = batch_.choices.tokens * shape.row_bytes;
  for (Room* room = copies_->shared.data(); const void** shared : {&kept_.shared, &kept_.second_shared}) {
    if (*shared == nullptr || bytes == 0) continue;
    room->fit(bytes, site_);
    site_.row_mover->copy(room->data(), static_cast<const std::byte*>(*shared), bytes, false);
    *shared = room++->data();
  }
}

// Within one call, this rank's own tokens find their outputs where the caller has them.
void OutputsOut::write(int region) {
  const auto* const rows = static_cast<const std::byte*>(results_.rows);
  std::byte* const window = site_.hold_of(site_.rank);
  std::byte* const outputs = window + site_.map.outputs(region);
  const std::size_t row_bytes = site_.shape.row_bytes;
  const bool past_cache =
      peers_are_far_ ||
      site_.is_past_cache(std::min(batch_.routing.rows(), batch_.routing.arrivals()) * row_bytes);
  if (copies_ != nullptr) copy_inputs(outputs);
  for (int source = 0; source < site_.shape.ranks; ++source) {
    if (source == site_.rank) continue;
    if (results_.presum != 0) {
      presum(source, window + site_.map.sums(region));
    } else if (rows != outputs && (site_.is_near(source) || !site_.row_mover->works_on_host())) {
      for (const Arrival& arrival : batch_.routing.arrivals_from(source))
        if (is_sent(arrival))
          site_.row_mover->copy(outputs + arrival.place * row_bytes, rows + arrival.row * row_bytes,
                                row_bytes, past_cache);
    }
  }
}

void OutputsOut::forward(int region, int peer, WindowLink& link) {
  const std::size_t row_bytes = site_.shape.row_bytes;
  std::byte* const window = site_.window_of(site_.rank);
  const auto row_of = [&](const Arrival& arrival) {
    if (results_.presum != 0) return window + site_.map.sums(region) + arrival.parcel * row_bytes;
    if (!site_.row_mover->works_on_host())
      return window + site_.map.outputs(region) + arrival.place * row_bytes;
    return static_cast<std::byte*>(const_cast<void*>(results_.rows)) + arrival.row * row_bytes;
  };
  blocks_.clear();
  for (const Arrival& arrival : batch_.routing.arrivals_from(peer))
    if (is_sent(arrival)) blocks_.push_back({row_of(arrival), row_bytes});
  link.write(site_.address(site_.map.returns(region) + batch_.routing.first_return_to(peer) * row_bytes),
             blocks_);
}

void OutputsIn::read(int region) {
  const std::size_t near_rows = results_.presum != 0 ? site_.map.sums(region) : site_.map.outputs(region);
  bases_.resize(site_.shape.ranks);
  for (int peer = 0; peer < site_.shape.ranks; ++peer)
    bases_[peer] = site_.hold_of(peer) +
                   (site_.is_near(peer) ? near_rows
                                        : site_.map.returns(region) +
                                              batch_.routing.first_return_from(peer) * site_.shape.row_bytes);
  bases_[site_.rank] = static_cast<const std::byte*>(results_.rows);
  own_rows_in_window_ = results_.rows == site_.hold_of(site_.rank) + site_.map.outputs(region);
  for (std::size_t token = 0; token < batch_.choices.tokens; ++token) sum(token);
}

float OutputsIn::weight_of(std::size_t token, std::size_t k) const {
  const Shape& shape = site_.shape;
  const auto top_k = static_cast<std::size_t>(shape.top_k);
  if (results_.weights != nullptr) return k < top_k ? results_.weights[token * top_k + k] : 1;
  return batch_.choices.weights.empty() ? 1 : batch_.choices.weights[token * shape.choices + k];
}

void OutputsIn::sum(std::size_t token) {
  const Shape& shape = site_.shape;
  Terms terms;
  for (std::size_t k = 0, index = token * shape.choices; k < shape.choices; ++k, ++index) {
    if (batch_.choices.copies[index] < 0) continue;
    const int holder = shape.placement.rank_of(batch_.choices.copies[index]);
    const Departure departure = batch_.routing.departures()[index];
    const bool is_summed =
        shape.layout == TUTTI_MOE_DEDUPLICATED || (results_.presum != 0 && holder != site_.rank);
    const std::int32_t row = is_summed                                      ? departure.parcel
                             : holder == site_.rank && !own_rows_in_window_ ? departure.row
                                                                            : departure.place;
    if (row < 0) continue;
    const std::byte*& base = bases_[holder];
    terms.add(
        site_.is_near(holder) ? base + row * shape.row_bytes : std::exchange(base, base + shape.row_bytes),
        is_summed ? 1 : weight_of(token, k));
  }
  for (const void* shared : {results_.shared, results_.second_shared})
    if (shared != nullptr && batch_.choices.active[token] != 0)
      terms.add(static_cast<const std::byte*>(shared) + token * shape.row_bytes, 1);
  terms.sum_into(static_cast<std::byte*>(results_.out) + token * shape.row_bytes, site_);
}

}  // namespace tutti::core::moe
