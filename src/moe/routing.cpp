#include "moe/routing.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::core::moe {
namespace {

std::int64_t id_at(const tutti_moe_tokens& given, std::size_t index) {
  return given.id_type == TUTTI_I64 ? static_cast<const std::int64_t*>(given.expert_ids)[index]
                                    : static_cast<const std::int32_t*>(given.expert_ids)[index];
}

// Ids that are masked out may hold anything.
Refusal choose(Choices& own, const tutti_moe_tokens& given, const Context& context) {
  const Shape& shape = context.shape;
  own.copies.assign(own.tokens * shape.choices, TUTTI_MOE_NO_EXPERT);
  own.active.assign(own.tokens, 0);
  for (std::size_t token = 0; token < own.tokens; ++token) {
    if (given.active_tokens != nullptr && given.active_tokens[token] == 0) continue;
    std::int32_t* const copies = &own.copies[token * shape.choices];
    for (int k = 0; k < shape.top_k; ++k) {
      const std::size_t index = token * shape.top_k + k;
      if (given.active_choices != nullptr && given.active_choices[index] == 0) continue;
      own.active[token] = 1;
      const std::int64_t id = id_at(given, index);
      if (id < TUTTI_MOE_NO_EXPERT || id >= shape.experts)
        return {Refusal::Cause::unknown_expert, static_cast<std::uint32_t>(index), id};
      if (id >= 0) copies[k] = shape.placement.copy_of(static_cast<int>(id), context.rank + token);
    }
    // This way a shared expert's rank keeps its own tokens.
    for (int k = shape.top_k; own.active[token] != 0 && k < static_cast<int>(shape.choices); ++k)
      copies[k] = shape.placement.copy_of(shape.experts + k - shape.top_k, context.rank);
  }
  return {};
}

Error explain(const Refusal& refusal, int source, const Shape& shape, std::size_t max_tokens) {
  if (refusal.cause == Refusal::Cause::too_many_tokens)
    return {TUTTI_INVALID_ARGUMENT,
            fmt::format("rank {} has {} tokens, but max_tokens is {}; raise it, or send fewer", source,
                        refusal.value, max_tokens)};
  return {
      TUTTI_INVALID_ARGUMENT,
      fmt::format("token {} of rank {} has the expert id {} at k = {}; ids must be 0 to {}, or -1 for none",
                  refusal.choice / shape.top_k, source, refusal.value, refusal.choice % shape.top_k,
                  shape.experts - 1)};
}

}  // namespace

Refusal Choices::take(const tutti_moe_tokens& given, const Context& context, const Choices* like) {
  const Shape& shape = context.shape;
  Refusal refusal;
  tokens = given.count;
  max_tokens = given.max_tokens != 0 ? given.max_tokens
               : like != nullptr     ? like->max_tokens
                                     : shape.max_tokens;
  if (tokens > max_tokens) {
    refusal = {Refusal::Cause::too_many_tokens, 0, static_cast<std::int64_t>(tokens)};
  } else if (like != nullptr) {
    copies = like->copies;
    active = like->active;
  } else {
    refusal = choose(*this, given, context);
  }
  if (refusal.cause != Refusal::Cause::none) tokens = 0;
  copies.resize(tokens * shape.choices);
  weights.assign(given.weights != nullptr ? copies.size() : 0, 1);
  for (std::size_t token = 0; !weights.empty() && token < tokens; ++token)
    std::copy_n(given.weights + token * shape.top_k, shape.top_k, &weights[token * shape.choices]);
  return refusal;
}

std::optional<Error> Routing::compute(const Context& context, int region, const Choices& own) {
  const Shape& shape = context.shape;
  const std::size_t max_tokens = own.max_tokens;
  rows_of_an_expert_ =
      max_tokens == shape.max_tokens ? shape.max_rows : std::min(shape.max_rows, shape.ranks * max_tokens);
  arrivals_.clear();
  departures_.resize(own.copies.size());
  first_arrival_.assign(1, 0);
  first_return_to_.assign(shape.ranks, 0);
  first_return_from_.assign(shape.ranks + 1, 0);
  rows_by_copy_.assign(shape.placement.copies(), 0);
  slots_.assign(shape.ranks, 0);
  latest_token_.assign(shape.ranks, -1);
  for (int source = 0; source < shape.ranks; ++source) {
    const Refusal refusal = context.round_header(source, Direction::dispatch).info[region].refusal;
    if (refusal.cause != Refusal::Cause::none) return explain(refusal, source, shape, max_tokens);
    scan(context, source, region);
    first_arrival_.push_back(arrivals_.size());
  }
  if (auto overflow = lay_out(shape)) return overflow;
  assign_rows(context, own);
  return std::nullopt;
}

// For now a place counts only the earlier choices of the same copy.
void Routing::scan(const Context& context, int source, int region) {
  const Shape& shape = context.shape;
  const RoundInfo info = context.round_header(source, Direction::dispatch).info[region];
  if (info.tokens > shape.max_tokens)
    fail(TUTTI_INTERNAL_ERROR, "rank {} has published {} tokens", source, info.tokens);
  const auto width = static_cast<std::int32_t>(shape.choices);
  const std::span copies(
      reinterpret_cast<const std::int32_t*>(context.window_of(source) + context.map.routes(source, region)),
      info.tokens * shape.choices);
  const auto* const weights = reinterpret_cast<const float*>(copies.data() + copies.size());
  const int first_own_copy = shape.placement.first_copy_on(context.rank);

  for (std::int32_t token = 0; token < static_cast<std::int32_t>(info.tokens); ++token) {
    const auto serial = static_cast<std::int32_t>(source * shape.max_tokens + token);
    for (std::int32_t k = 0, index = token * width; k < width; ++k, ++index) {
      const std::int32_t copy = copies[index];
      if (copy < 0) continue;
      if (copy >= shape.placement.copies())
        fail(TUTTI_INTERNAL_ERROR, "rank {} has published a choice of copy {}", source, copy);
      const int holder = shape.placement.rank_of(copy);
      const bool opens_slot = std::exchange(latest_token_[holder], serial) != serial;
      const std::int32_t slot = (slots_[holder] += opens_slot ? 1 : 0) - 1;
      const std::int32_t place = rows_by_copy_[copy]++;
      first_return_to_[source] += holder < context.rank ? 1 : 0;
      if (holder == context.rank)
        arrivals_.push_back({token, k, copy - first_own_copy, 0, place, slot, opens_slot,
                             info.weighted ? weights[index] : 1});
      if (source != context.rank) continue;
      departures_[index] = {place, -1, opens_slot ? slot : -1};
      ++first_return_from_[holder + 1];
    }
  }
}

std::optional<Error> Routing::lay_out(const Shape& shape) {
  const Placement& placement = shape.placement;
  first_place_.resize(rows_by_copy_.size());
  places_.resize(shape.ranks);
  for (int rank = 0; rank < shape.ranks; ++rank) {
    std::size_t rows = 0;
    for (int copy = placement.first_copy_on(rank); copy < placement.first_copy_on(rank + 1); ++copy) {
      const auto count = static_cast<std::size_t>(rows_by_copy_[copy]);
      if (shape.layout == TUTTI_MOE_BATCHED && count > rows_of_an_expert_)
        return Error(TUTTI_INVALID_ARGUMENT,
                     fmt::format("expert {} on rank {} would get {} rows, but max_rows is {}; raise it",
                                 placement.expert_of(copy), rank, count, rows_of_an_expert_));
      first_place_[copy] = static_cast<std::int32_t>(rows);
      rows += shape.aligned(count);
    }
    if (shape.layout == TUTTI_MOE_DEDUPLICATED) rows = slots_[rank];
    places_[rank] = rows;
    if (rows > shape.window_rows)
      return Error(
          TUTTI_INVALID_ARGUMENT,
          fmt::format("rank {} would get {} rows, but max_rows is {}; raise it", rank, rows, shape.max_rows));
  }
  return std::nullopt;
}

void Routing::assign_rows(const Context& context, const Choices& own) {
  const Shape& shape = context.shape;
  const bool is_deduplicated = shape.layout == TUTTI_MOE_DEDUPLICATED;
  const int first = shape.placement.first_copy_on(context.rank);
  counts_.assign(rows_by_copy_.begin() + first,
                 rows_by_copy_.begin() + shape.placement.first_copy_on(context.rank + 1));
  offsets_.assign(1, 0);
  for (const std::size_t count : counts_)
    offsets_.push_back(offsets_.back() +
                       (shape.layout == TUTTI_MOE_BATCHED ? rows_of_an_expert_ : shape.aligned(count)));
  rows_ = is_deduplicated ? slots_[context.rank] : offsets_.back();

  for (Arrival& arrival : arrivals_) {
    const auto first_row = static_cast<std::int32_t>(offsets_[arrival.local_expert]);
    arrival.row = is_deduplicated ? arrival.slot : first_row + arrival.place;
    arrival.place =
        is_deduplicated ? arrival.slot : first_place_[first + arrival.local_expert] + arrival.place;
  }
  for (std::size_t index = 0; !is_deduplicated && index < own.copies.size(); ++index) {
    const std::int32_t copy = own.copies[index];
    if (copy < 0) continue;
    Departure& departure = departures_[index];
    if (shape.placement.rank_of(copy) == context.rank)
      departure.row = static_cast<std::int32_t>(offsets_[copy - first]) + departure.place;
    departure.place += first_place_[copy];
  }
  std::partial_sum(first_return_from_.begin(), first_return_from_.end(), first_return_from_.begin());
}

}  // namespace tutti::core::moe
