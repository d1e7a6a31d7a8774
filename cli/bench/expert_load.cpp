#include "cli/bench/expert_load.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "check/reference.hpp"

namespace tutti::cli {
namespace {

// bf16 holds every whole number up to this.
constexpr int kLargestSum = 256;
constexpr std::size_t kPatternColumns = 16;

std::vector<core::Scalar> encode_whole_numbers(tutti_type type) {
  std::vector<core::Scalar> codes;
  for (int value = -kLargestSum; value <= kLargestSum; ++value) codes.push_back(core::encode(type, value));
  return codes;
}

bool is_negated(int expert, std::size_t column) { return (expert >> (column % kPatternColumns) & 1) != 0; }

}  // namespace

ExpertLoad::ExpertLoad(const moe::Config& config, int rank, int ranks)
    : config_(config),
      rank_(rank),
      amplitude_(std::min(7, kLargestSum / config.top_k)),
      tokens_(config.max_tokens * row_bytes()),
      out_(tokens_.size()),
      outputs_(ranks * choices(), row_bytes()) {
  const std::vector<core::Scalar> codes = encode_whole_numbers(config.type);
  const std::size_t element = tutti_type_size(config.type);
  for (std::size_t index = 0; index < tokens_.size() / element; ++index)
    std::memcpy(&tokens_[index * element],
                &codes[kLargestSum + value_at(index / config.hidden, index % config.hidden)], element);

  std::mt19937 random(rank);
  std::vector<std::int32_t> experts(config.experts);
  std::iota(experts.begin(), experts.end(), 0);
  for (std::size_t index = 0; index < kRoutings * choices(); ++index) {
    const std::size_t k = index % config.top_k;
    std::swap(experts[k], experts[k + random() % (experts.size() - k)]);
    ids_.push_back(experts[k]);
  }
  const unsigned heaviest = kLargestSum / (config.top_k * amplitude_);
  for (std::size_t index = 0; index < choices(); ++index)
    weights_.push_back(static_cast<float>(1 + random() % heaviest));
}

int ExpertLoad::value_at(std::size_t token, std::size_t column) const {
  return static_cast<int>(core::mix(core::mix(rank_ + 1, token), column) >> 32) % (amplitude_ + 1);
}

void ExpertLoad::run_expert(int expert, const std::byte* in, std::byte* out, std::size_t rows) const {
  const std::size_t element = tutti_type_size(config_.type);
  std::array<std::byte, core::kCacheLine> signs{};
  for (std::size_t column = 0; rows != 0 && column < signs.size() / element; ++column)
    signs[(column + 1) * element - 1] = is_negated(expert, column) ? std::byte{0x80} : std::byte{0};
  const std::size_t bytes = row_bytes();
  for (std::size_t row = 0; row < rows; ++row) {
    const std::byte* __restrict const from = in + row * bytes;
    std::byte* __restrict const to = out + row * bytes;
    std::size_t at = 0;
    for (; at + signs.size() <= bytes; at += signs.size())
      for (std::size_t index = 0; index < signs.size(); ++index)
        to[at + index] = from[at + index] ^ signs[index];
    for (; at < bytes; ++at) to[at] = from[at] ^ signs[at % signs.size()];
  }
}

void ExpertLoad::run(const moe::Exchange& exchange, Mode mode) {
  const moe::Batch batch =
      exchange.dispatch({tokens(), ids(), mode.presum ? weights() : std::span<const float>()});
  // Sums are made from where the outputs lie, so they gain nothing from the window.
  const bool is_private = mode.copies || mode.presum;
  const Output outputs =
      is_private ? Output(outputs_[0], batch.rows().count, config_.type) : exchange.outputs(batch);
  for (std::size_t local = 0; const int expert : exchange.local_experts(rank_)) {
    const std::size_t offset = batch.offsets()[local] * row_bytes();
    run_expert(expert, static_cast<const std::byte*>(batch.rows().data) + offset,
               static_cast<std::byte*>(outputs.data) + offset, batch.counts()[local]);
    ++local;
  }
  exchange.combine(batch, {.rows = outputs, .out = out(), .weights = weights(), .presum = mode.presum});
}

void ExpertLoad::spoil_output() { std::ranges::fill(out_, std::byte{0xff}); }

std::uint64_t ExpertLoad::count_wrong() const {
  const std::vector<core::Scalar> codes = encode_whole_numbers(config_.type);
  const std::size_t element = tutti_type_size(config_.type);
  std::uint64_t wrong = 0;
  for (std::size_t token = 0; token < config_.max_tokens; ++token) {
    std::array<int, kPatternColumns> factors{};
    for (std::size_t choice = token * config_.top_k; choice < (token + 1) * config_.top_k; ++choice)
      for (std::size_t column = 0; column < factors.size(); ++column)
        factors[column] += static_cast<int>(weights_[choice]) * (is_negated(ids()[choice], column) ? -1 : 1);
    for (std::size_t column = 0; column < config_.hidden; ++column) {
      const core::Scalar& wanted =
          codes[kLargestSum + factors[column % factors.size()] * value_at(token, column)];
      wrong += std::memcmp(&out_[token * row_bytes() + column * element], &wanted, element) != 0 ? 1 : 0;
    }
  }
  return wrong;
}

}  // namespace tutti::cli
