#include "moe/dispatch.hpp"

#include <algorithm>

namespace tutti::core::moe {

TokensOut::TokensOut(const Site& site, Batch& batch, const tutti_moe_tokens& tokens, const Batch* like,
                     std::vector<iovec>& blocks)
    : site_(site), batch_(batch), tokens_(tokens), blocks_(blocks) {
  batch.encoding = site.shape.encoding(tokens.quantization);
  batch.is_replay = like != nullptr;
  require_range("max_tokens of the dispatch", tokens.max_tokens, 0, site.shape.max_tokens);
  if (tokens.scales != nullptr && batch.encoding.scales == 0)
    fail(TUTTI_INVALID_ARGUMENT, "the tokens have scales; say which quantization they are for");
  if (like != nullptr && like->choices.tokens != tokens.count)
    fail(TUTTI_INVALID_ARGUMENT, "there are {} tokens, but the batch to repeat had {}", tokens.count,
         like->choices.tokens);
  if (tokens.count != 0 && (tokens.rows == nullptr || (like == nullptr && tokens.expert_ids == nullptr)))
    fail(TUTTI_INVALID_ARGUMENT, "there are {} tokens, but their rows or expert ids are NULL", tokens.count);
  if (tokens.count != 0 && like == nullptr && tokens.id_type != TUTTI_I32 && tokens.id_type != TUTTI_I64)
    fail(TUTTI_INVALID_ARGUMENT, "expert ids must be 32-bit or 64-bit signed integers");
  refusal_ = batch.choices.take(tokens, site, like != nullptr ? &like->choices : nullptr);
}

bool TokensOut::chooses_between(std::size_t token, int first_copy, int end_copy) const {
  return std::ranges::any_of(
      std::span(batch_.choices.copies).subspan(token * site_.shape.choices, site_.shape.choices),
      [&](std::int32_t copy) { return copy >= first_copy && copy < end_copy; });
}

void TokensOut::publish(std::size_t token, std::byte* to, bool past_cache) const {
  const Encoding& encoding = batch_.encoding;
  RowMover& row_mover = *site_.row_mover;
  const auto* const rows = static_cast<const std::byte*>(tokens_.rows);
  std::byte* const scales = to + encoding.scales_offset();
  if (encoding.scales != 0 && tokens_.scales == nullptr)
    return row_mover.quantize({to, reinterpret_cast<float*>(scales), rows + token * site_.shape.row_bytes,
                               site_.shape.hidden, encoding.group, tokens_.power_of_two_scales != 0},
                              site_.shape.type, encoding.type);
  row_mover.copy(to, rows + token * encoding.data_bytes, encoding.data_bytes, past_cache);
  if (encoding.scales != 0)
    row_mover.copy(scales, reinterpret_cast<const std::byte*>(tokens_.scales + token * encoding.scales),
                   encoding.scales_bytes(), false);
}

void TokensOut::write(int region) {
  const Choices& choices = batch_.choices;
  Notice& notice = site_.round_header(site_.rank, Way::dispatch).notices[region];
  notice.tokens = static_cast<std::uint32_t>(choices.tokens);
  notice.weighted = !choices.weights.empty();
  notice.refusal = refusal_;

  std::byte* const window = site_.window_of(site_.rank);
  auto* const copies = reinterpret_cast<std::int32_t*>(window + site_.map.routes(site_.rank, region));
  std::ranges::copy(choices.weights, reinterpret_cast<float*>(std::ranges::copy(choices.copies, copies).out));
  const std::size_t stride = batch_.encoding.stride();
  const bool past_cache = site_.is_past_cache(choices.tokens * stride);
  for (std::size_t token = 0; token < choices.tokens; ++token)
    if (chooses_between(token, 0, INT32_MAX))
      publish(token, site_.hold_of(site_.rank) + site_.map.tokens(site_.rank, region) + token * stride,
              past_cache);
}

void TokensOut::forward(int region, int peer, WindowLink& link) {
  const Choices& choices = batch_.choices;
  std::byte* const window = site_.window_of(site_.rank);
  const std::size_t routes = site_.map.routes(site_.rank, region);
  const iovec table{window + routes,
                    std::span(choices.copies).size_bytes() + std::span(choices.weights).size_bytes()};
  link.write(site_.address(routes), {&table, 1});

  const Placement& placement = site_.shape.placement;
  const std::size_t tokens = site_.map.tokens(site_.rank, region);
  const std::size_t stride = batch_.encoding.stride();
  blocks_.clear();
  for (std::size_t token = 0; token < choices.tokens; ++token)
    if (chooses_between(token, placement.first_copy_on(peer), placement.first_copy_on(peer + 1)))
      blocks_.push_back({window + tokens + token * stride, stride});
  link.write(site_.address(tokens), blocks_);
}

void TokensIn::read(int region) {
  refusal_ = batch_.routing.survey(site_, region, batch_.choices.max_tokens);
  if (refusal_) return;
  batch_.furnish(site_);
  const std::size_t rows = std::min(batch_.routing.rows(), batch_.routing.arrivals());
  const bool past_cache = site_.is_past_cache(rows * batch_.encoding.data_bytes);
  // This rank's own tokens are still in its cache.
  for (int distance = 0; distance < site_.shape.ranks; ++distance)
    pull((site_.rank + distance) % site_.shape.ranks, region, past_cache);
}

// Token by token, so that only the first of its rows has to wait for another core.
void TokensIn::pull(int source, int region, bool past_cache) {
  const Encoding& encoding = batch_.encoding;
  const std::byte* const tokens = site_.hold_of(source) + site_.map.tokens(source, region);
  std::byte* const rows = batch_.rows.data();
  RowMover& row_mover = *site_.row_mover;
  std::size_t parcels = 0;
  for (const Arrival& arrival : batch_.routing.arrivals_from(source)) {
    if (arrival.opens_parcel)
      ++parcels;
    else if (site_.shape.layout == TUTTI_MOE_DEDUPLICATED)
      continue;
    // A mirror holds only the tokens that are meant for this rank.
    const std::byte* const from =
        tokens + (site_.is_near(source) ? arrival.token : parcels - 1) * encoding.stride();
    row_mover.copy(rows + arrival.row * encoding.data_bytes, from, encoding.data_bytes, past_cache);
    if (encoding.scales != 0)
      row_mover.copy(batch_.scales.data() + arrival.row * encoding.scales_bytes(),
                     from + encoding.scales_offset(), encoding.scales_bytes(), false);
  }
}

}  // namespace tutti::core::moe
