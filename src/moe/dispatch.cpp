#include "moe/dispatch.hpp"

#include <algorithm>

namespace tutti::core::moe {

TokensOut::TokensOut(const Context& context, Batch& batch, const tutti_moe_tokens& tokens, const Batch* like,
                     std::vector<iovec>& blocks)
    : context_(context), batch_(batch), tokens_(tokens), blocks_(blocks) {
  batch.encoding = context.shape.encoding(tokens.quantization);
  batch.is_replay = like != nullptr;
  require_range("max_tokens of the dispatch", tokens.max_tokens, 0, context.shape.max_tokens);
  if (tokens.scales != nullptr && batch.encoding.scales == 0)
    fail(TUTTI_INVALID_ARGUMENT, "the tokens have scales; say which quantization they are for");
  if (like != nullptr && like->choices.tokens != tokens.count)
    fail(TUTTI_INVALID_ARGUMENT, "there are {} tokens, but the batch to repeat had {}", tokens.count,
         like->choices.tokens);
  if (tokens.count != 0 && (tokens.rows == nullptr || (like == nullptr && tokens.expert_ids == nullptr)))
    fail(TUTTI_INVALID_ARGUMENT, "there are {} tokens, but their rows or expert ids are NULL", tokens.count);
  if (tokens.count != 0 && like == nullptr && tokens.id_type != TUTTI_I32 && tokens.id_type != TUTTI_I64)
    fail(TUTTI_INVALID_ARGUMENT, "expert ids must be 32-bit or 64-bit signed integers");
  refusal_ = batch.choices.take(tokens, context, like != nullptr ? &like->choices : nullptr);
}

bool TokensOut::chooses_between(std::size_t token, int first_copy, int end_copy) const {
  return std::ranges::any_of(
      std::span(batch_.choices.copies).subspan(token * context_.shape.choices, context_.shape.choices),
      [&](std::int32_t copy) { return copy >= first_copy && copy < end_copy; });
}

void TokensOut::publish(std::size_t token, std::byte* to, bool past_cache) const {
  const Encoding& encoding = batch_.encoding;
  RowMover& row_mover = *context_.row_mover;
  const auto* const rows = static_cast<const std::byte*>(tokens_.rows);
  std::byte* const scales = to + encoding.scales_offset();
  if (encoding.scales != 0 && tokens_.scales == nullptr)
    return row_mover.quantize({to, reinterpret_cast<float*>(scales), rows + token * context_.shape.row_bytes,
                               context_.shape.hidden, encoding.group, tokens_.power_of_two_scales != 0},
                              context_.shape.type, encoding.type);
  row_mover.copy(to, rows + token * encoding.data_bytes, encoding.data_bytes, past_cache);
  if (encoding.scales != 0)
    row_mover.copy(scales, reinterpret_cast<const std::byte*>(tokens_.scales + token * encoding.scales),
                   encoding.scales_bytes(), false);
}

void TokensOut::write(int region) {
  const Choices& choices = batch_.choices;
  RoundInfo& info = context_.round_header(context_.rank, Direction::dispatch).info[region];
  info.tokens = static_cast<std::uint32_t>(choices.tokens);
  info.weighted = !choices.weights.empty();
  info.refusal = refusal_;

  std::byte* const window = context_.window_of(context_.rank);
  auto* const copies = reinterpret_cast<std::int32_t*>(window + context_.map.routes(context_.rank, region));
  std::ranges::copy(choices.weights, reinterpret_cast<float*>(std::ranges::copy(choices.copies, copies).out));
  const std::size_t stride = batch_.encoding.stride();
  const bool past_cache = context_.is_past_cache(choices.tokens * stride);
  std::byte* const rows =
      context_.rows_in({Area::Kind::tokens, context_.rank, region}, choices.tokens * stride);
  for (std::size_t token = 0; token < choices.tokens; ++token)
    if (chooses_between(token, 0, INT32_MAX)) publish(token, rows + token * stride, past_cache);
}

void TokensOut::forward(int region, int peer, WindowLink& link) {
  const Choices& choices = batch_.choices;
  std::byte* const window = context_.window_of(context_.rank);
  const std::size_t routes = context_.map.routes(context_.rank, region);
  const iovec table{window + routes,
                    std::span(choices.copies).size_bytes() + std::span(choices.weights).size_bytes()};
  link.write(context_.address(routes), {&table, 1});

  const Placement& placement = context_.shape.placement;
  const std::size_t tokens = context_.map.tokens(context_.rank, region);
  const std::size_t stride = batch_.encoding.stride();
  blocks_.clear();
  for (std::size_t token = 0; token < choices.tokens; ++token)
    if (chooses_between(token, placement.first_copy_on(peer), placement.first_copy_on(peer + 1)))
      blocks_.push_back({window + tokens + token * stride, stride});
  link.write(context_.address(tokens), blocks_);
}

void TokensIn::read(int region) {
  refusal_ = batch_.routing.compute(context_, region, batch_.choices);
  if (refusal_) return;
  batch_.prepare(context_);
  const std::size_t rows = std::min(batch_.routing.rows(), batch_.routing.arrivals());
  const bool past_cache = context_.is_past_cache(rows * batch_.encoding.data_bytes);
  // This rank's own tokens are still in its cache.
  for (int distance = 0; distance < context_.shape.ranks; ++distance)
    pull((context_.rank + distance) % context_.shape.ranks, region, past_cache);
}

// Token by token, so that only the first of its rows has to wait for another core.
void TokensIn::pull(int source, int region, bool past_cache) {
  const Encoding& encoding = batch_.encoding;
  const auto arrivals = batch_.routing.arrivals_from(source);
  if (arrivals.empty()) return;
  const std::size_t spanned =
      context_.is_near(source) ? arrivals.back().token + 1 : arrivals.back().slot - arrivals.front().slot + 1;
  const std::byte* const tokens =
      context_.rows_in({Area::Kind::tokens, source, region}, spanned * encoding.stride());
  std::byte* const rows = batch_.rows.data();
  RowMover& row_mover = *context_.row_mover;
  std::size_t slots = 0;
  for (const Arrival& arrival : arrivals) {
    if (arrival.opens_slot)
      ++slots;
    else if (context_.shape.layout == TUTTI_MOE_DEDUPLICATED)
      continue;
    // A mirror holds only the tokens that are meant for this rank.
    const std::byte* const from =
        tokens + (context_.is_near(source) ? arrival.token : slots - 1) * encoding.stride();
    row_mover.copy(rows + arrival.row * encoding.data_bytes, from, encoding.data_bytes, past_cache);
    if (encoding.scales != 0)
      row_mover.copy(batch_.scales.data() + arrival.row * encoding.scales_bytes(),
                     from + encoding.scales_offset(), encoding.scales_bytes(), false);
  }
}

}  // namespace tutti::core::moe
