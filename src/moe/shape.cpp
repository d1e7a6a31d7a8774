#include "moe/shape.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::core::moe {
namespace {

constexpr std::size_t kMostRows = INT32_MAX;
constexpr std::size_t kMostCopies = 4 * std::size_t{TUTTI_MOE_MAX_EXPERTS};

int check_config(const tutti_moe_config& config, int ranks) {
  require_range("experts", config.experts, 1, TUTTI_MOE_MAX_EXPERTS);
  require_range("top_k", config.top_k, 1, TUTTI_MOE_MAX_CHOICES);
  require_range("hidden", config.hidden, 1, TUTTI_MOE_MAX_LENGTH);
  require_range("max_tokens", config.max_tokens, 0, TUTTI_MOE_MAX_LENGTH);
  require_range("the layout", static_cast<int>(config.layout), 0, TUTTI_MOE_DEDUPLICATED);
  require_range("alignment", config.alignment, 0, TUTTI_MOE_MAX_LENGTH);
  require_range("max_rows", config.max_rows, 0, kMostRows);
  require_range("shared_experts", config.shared_experts, 0, TUTTI_MOE_MAX_CHOICES);
  require_range("shared_ranks", config.shared_ranks, 0, ranks - 1);
  require_range("the number of copies", config.copies, 0, kMostCopies);
  if (config.type != TUTTI_F32 && config.type != TUTTI_BF16 && config.type != TUTTI_F16)
    fail(TUTTI_INVALID_ARGUMENT, "the type is {}; tokens must be f32, bf16 or f16", type_name(config.type));
  if (config.alignment > 1 && config.layout != TUTTI_MOE_PACKED)
    fail(TUTTI_INVALID_ARGUMENT, "only the packed layout has an alignment; leave it out");
  if ((config.shared_experts == 0) != (config.shared_ranks == 0) ||
      config.shared_ranks % std::max(config.shared_experts, 1) != 0)
    fail(TUTTI_INVALID_ARGUMENT,
         "{} shared experts cannot have {} ranks; give each equally many, or compute them locally and pass "
         "`shared` to combine",
         config.shared_experts, config.shared_ranks);
  if (config.copies != 0 && (config.copy_experts == nullptr || config.copy_ranks == nullptr))
    fail(TUTTI_INVALID_ARGUMENT, "there are {} copies, but their experts or ranks are NULL", config.copies);
  return ranks;
}

std::vector<std::vector<int>> experts_by_rank(const tutti_moe_config& config, int ranks) {
  std::vector<std::vector<int>> lists(ranks);
  for (int rank = 0; rank < config.shared_ranks; ++rank)
    lists[rank] = {config.experts + rank / (config.shared_ranks / config.shared_experts)};
  for (std::size_t copy = 0; copy < config.copies; ++copy) {
    require_range("an expert in the map", config.copy_experts[copy], 0, config.experts - 1);
    require_range("a rank in the map", config.copy_ranks[copy], config.shared_ranks, ranks - 1);
    lists[config.copy_ranks[copy]].push_back(config.copy_experts[copy]);
  }
  const int routed = ranks - config.shared_ranks;
  for (int index = 0, expert = 0; config.copies == 0 && index < routed; ++index) {
    std::vector<int>& list = lists[config.shared_ranks + index];
    list.resize(config.experts / routed + (index < config.experts % routed ? 1 : 0));
    std::iota(list.begin(), list.end(), expert);
    expert += static_cast<int>(list.size());
  }
  return lists;
}

}  // namespace

Placement::Placement(const tutti_moe_config& config, int ranks)
    : first_on_rank_{0}, first_of_expert_(config.experts + config.shared_experts + 1) {
  for (int rank = 0; const std::vector<int>& list : experts_by_rank(config, ranks)) {
    experts_.insert(experts_.end(), list.begin(), list.end());
    ranks_.resize(experts_.size(), rank++);
    first_on_rank_.push_back(copies());
    most_on_a_rank_ = std::max(most_on_a_rank_, static_cast<int>(list.size()));
  }
  for (const int expert : experts_) ++first_of_expert_[expert + 1];
  if (const auto unplaced = std::find(first_of_expert_.begin() + 1, first_of_expert_.end(), 0);
      unplaced != first_of_expert_.end())
    fail(TUTTI_INVALID_ARGUMENT, "expert {} is on no rank; add it to the map",
         unplaced - first_of_expert_.begin() - 1);
  std::partial_sum(first_of_expert_.begin(), first_of_expert_.end(), first_of_expert_.begin());
  by_expert_.resize(experts_.size());
  std::vector<int> next = first_of_expert_;
  for (int copy = 0; copy < copies(); ++copy) by_expert_[next[experts_[copy]]++] = copy;
}

Shape::Shape(const tutti_moe_config& config, int rank_count)
    : ranks(check_config(config, rank_count)),
      experts(config.experts),
      top_k(config.top_k),
      choices(config.top_k + config.shared_experts),
      hidden(config.hidden),
      max_tokens(config.max_tokens),
      type(config.type),
      row_bytes(hidden * element_size(type)),
      layout(config.layout),
      alignment(std::max<std::size_t>(config.alignment, 1)),
      placement(config, ranks) {
  const std::size_t all_tokens = ranks * max_tokens;
  const std::size_t local = placement.most_on_a_rank();
  const std::size_t worst =
      layout == TUTTI_MOE_PACKED ? all_tokens * top_k + local * (alignment - 1) : all_tokens;
  if (layout == TUTTI_MOE_BATCHED) {
    max_rows = config.max_rows != 0 ? config.max_rows : worst;
    window_rows = std::min(all_tokens * top_k, local * max_rows);
  } else {
    window_rows = max_rows = config.max_rows != 0 ? std::min(config.max_rows, worst) : worst;
  }
  if (all_tokens * choices > kMostRows || max_rows * (layout == TUTTI_MOE_BATCHED ? local : 1) > kMostRows)
    fail(TUTTI_INVALID_ARGUMENT, "a dispatch could have more than {} rows; lower max_tokens", kMostRows);
}

Encoding Shape::encoding(tutti_moe_quantization quantization) const {
  require_range("the quantization", static_cast<int>(quantization), 0, TUTTI_MOE_FP8);
  if (quantization == TUTTI_MOE_INT8) return {TUTTI_I8, hidden, 1, hidden};
  if (quantization == TUTTI_MOE_FP8)
    return {TUTTI_F8_E4M3, TUTTI_MOE_FP8_GROUP, divide_up(hidden, TUTTI_MOE_FP8_GROUP), hidden};
  return {type, hidden, 0, row_bytes};
}

Signature Shape::signature(bool on_host) const {
  std::uint64_t rest = mix(mix(mix(mix(on_host ? 0 : 1, layout), alignment), max_rows), choices - top_k);
  for (int copy = 0; copy < placement.copies(); ++copy)
    rest = mix(mix(rest, placement.expert_of(copy)), placement.rank_of(copy));
  return {
      Routine::moe_create,
      std::bit_cast<std::uint64_t>(ExchangeSizes{hidden, max_tokens, static_cast<std::uint64_t>(experts)}),
      type,
      Operator::sum,
      0,
      static_cast<std::uint32_t>(top_k << 24 | rest >> 40)};
}

}  // namespace tutti::core::moe
