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
Refusal choose(Choices& own, const tutti_moe_tokens& given, const Site& site) {
  const Shape& shape = site.shape;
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
      if (id >= 0) copies[k] = shape.placement.copy_of(static_cast<int>(id), site.rank + token);
    }
    // This way a shared expert's rank keeps its own tokens.
    for (int k = shape.top_k; own.active[token] != 0 && k < static_cast<int>(shape.choices); ++k)
      copies[k] = shape.placement.copy_of(shape.experts + k - shape.top_k, site.rank);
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

Refusal Choices::take(const tutti_moe_tokens& given, const Site& site, const Choices* like) {
  const Shape& shape = site.shape;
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
    refusal = choose(*this, given, site);
  }
  if (refusal.cause != Refusal::Cause::none) tokens = 0;
  copies.resize(tokens * shape.choices);
  weights.assign(given.weights != nullptr ? copies.size() : 0, 1);
  for (std::size_t token = 0; !weights.empty() && token < tokens; ++token)
    std::copy_n(given.weights + token * shape.top_k, shape.top_k, &weights[token * shape.choices]);
  return refusal;
}

std::optional<Error> Routing::survey(const Site& site, int region, std::size_t max_tokens) {
  const Shape& shape = site.shape;
  rows_of_an_expert_ =
      max_tokens == shape.max_tokens ? shape.max_rows : std::min(shape.max_rows, shape.ranks * max_tokens);
  arrivals_.clear();
  first_arrival_.assign(1, 0);
  first_return_to_.assign(shape.ranks, 0);
  first_return_from_.assign(shape.ranks + 1, 0);
  tally_.assign(shape.placement.copies(), 0);
  parcels_.assign(shape.ranks, 0);
  latest_token_.assign(shape.ranks, -1);
  for (int source = 0; source < shape.ranks; ++source) {
    const Refusal refusal = site.round_header(source, Way::dispatch).notices[region].refusal;
    if (refusal.cause != Refusal::Cause::none) return explain(refusal, source, shape, max_tokens);
    scan(site, source, region);
    first_arrival_.push_back(arrivals_.size());
  }
  if (auto overflow = lay_out(shape)) return overflow;
  settle(site);
  return std::nullopt;
}

// For now a place counts only the earlier choices of the same copy.
void Routing::scan(const Site& site, int source, int region) {
  const Shape& shape = site.shape;
  const Notice notice = site.round_header(source, Way::dispatch).notices[region];
  if (notice.tokens > shape.max_tokens)
    fail(TUTTI_INTERNAL_ERROR, "rank {} has published {} tokens", source, notice.tokens);
  const auto width = static_cast<std::int32_t>(shape.choices);
  const std::span copies(
      reinterpret_cast<const std::int32_t*>(site.window_of(source) + site.map.routes(source, region)),
      notice.tokens * shape.choices);
  const auto* const weights = reinterpret_cast<const float*>(copies.data() + copies.size());
  const int first_own_copy = shape.placement.first_copy_on(site.rank);
  if (source == site.rank) {
    own_copies_.assign(copies.begin(), copies.end());
    departures_.resize(copies.size());
  }

  for (std::int32_t token = 0; token < static_cast<std::int32_t>(notice.tokens); ++token) {
    const auto serial = static_cast<std::int32_t>(source * shape.max_tokens + token);
    for (std::int32_t k = 0, index = token * width; k < width; ++k, ++index) {
      const std::int32_t copy = copies[index];
      if (copy < 0) continue;
      if (copy >= shape.placement.copies())
        fail(TUTTI_INTERNAL_ERROR, "rank {} has published a choice of copy {}", source, copy);
      const int holder = shape.placement.rank_of(copy);
      const bool opens_parcel = std::exchange(latest_token_[holder], serial) != serial;
      const std::int32_t parcel = (parcels_[holder] += opens_parcel ? 1 : 0) - 1;
      const std::int32_t place = tally_[copy]++;
      first_return_to_[source] += holder < site.rank ? 1 : 0;
      if (holder == site.rank)
        arrivals_.push_back({token, k, copy - first_own_copy, 0, place, parcel, opens_parcel,
                             notice.weighted ? weights[index] : 1});
      if (source != site.rank) continue;
      departures_[index] = {place, -1, opens_parcel ? parcel : -1};
      ++first_return_from_[holder + 1];
    }
  }
}

std::optional<Error> Routing::lay_out(const Shape& shape) {
  const Placement& placement = shape.placement;
  first_place_.resize(tally_.size());
  for (int rank = 0; rank < shape.ranks; ++rank) {
    std::size_t rows = 0;
    for (int copy = placement.first_copy_on(rank); copy < placement.first_copy_on(rank + 1); ++copy) {
      const auto count = static_cast<std::size_t>(tally_[copy]);
      if (shape.layout == TUTTI_MOE_BATCHED && count > rows_of_an_expert_)
        return Error(TUTTI_INVALID_ARGUMENT,
                     fmt::format("expert {} on rank {} would get {} rows, but max_rows is {}; raise it",
                                 placement.expert_of(copy), rank, count, rows_of_an_expert_));
      first_place_[copy] = static_cast<std::int32_t>(rows);
      rows += shape.aligned(count);
    }
    if (shape.layout == TUTTI_MOE_DEDUPLICATED) rows = parcels_[rank];
    if (rows > shape.window_rows)
      return Error(
          TUTTI_INVALID_ARGUMENT,
          fmt::format("rank {} would get {} rows, but max_rows is {}; raise it", rank, rows, shape.max_rows));
  }
  return std::nullopt;
}

void Routing::settle(const Site& site) {
  const Shape& shape = site.shape;
  const bool is_deduplicated = shape.layout == TUTTI_MOE_DEDUPLICATED;
  const int first = shape.placement.first_copy_on(site.rank);
  counts_.assign(tally_.begin() + first, tally_.begin() + shape.placement.first_copy_on(site.rank + 1));
  offsets_.assign(1, 0);
  for (const std::size_t count : counts_)
    offsets_.push_back(offsets_.back() +
                       (shape.layout == TUTTI_MOE_BATCHED ? rows_of_an_expert_ : shape.aligned(count)));
  rows_ = is_deduplicated ? parcels_[site.rank] : offsets_.back();

  for (Arrival& arrival : arrivals_) {
    const auto first_row = static_cast<std::int32_t>(offsets_[arrival.local_expert]);
    arrival.row = is_deduplicated ? arrival.parcel : first_row + arrival.place;
    arrival.place =
        is_deduplicated ? arrival.parcel : first_place_[first + arrival.local_expert] + arrival.place;
  }
  for (std::size_t index = 0; !is_deduplicated && index < own_copies_.size(); ++index) {
    const std::int32_t copy = own_copies_[index];
    if (copy < 0) continue;
    Departure& departure = departures_[index];
    if (shape.placement.rank_of(copy) == site.rank)
      departure.row = static_cast<std::int32_t>(offsets_[copy - first]) + departure.place;
    departure.place += first_place_[copy];
  }
  std::partial_sum(first_return_from_.begin(), first_return_from_.end(), first_return_from_.begin());
}

}  // namespace tutti::core::moe
