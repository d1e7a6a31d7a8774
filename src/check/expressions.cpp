#include "check/expressions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>

#include "base/text.hpp"

namespace tutti::core {

Expression Expressions::sum(std::span<const Expression> operands) {
  if (operands.size() == 1) return operands.front();
  const std::size_t split = std::bit_floor(operands.size() - 1);
  const Expression left = sum(operands.first(split));
  const Expression right = sum(operands.subspan(split));
  // Every operator gives the same bits with its two operands swapped.
  const std::uint64_t key = static_cast<std::uint64_t>(std::min(left, right)) << 32 | std::max(left, right);
  const auto [entry, added] = numbers_.try_emplace(key, ranks_ + static_cast<int>(pairs_.size()));
  if (added) pairs_.push_back({left, right});
  return entry->second;
}

Expression Expressions::in_fixed_order(const Cluster& cluster) {
  std::vector<Expression> host_sums;
  for (const std::vector<int>& host : cluster.hosts()) host_sums.push_back(sum(host));
  return sum(host_sums);
}

std::optional<std::string> Expressions::find_miscount(Expression expression, int block) {
  const bool is_pair = expression >= ranks_;
  if (is_pair && pairs_[expression - ranks_].known_complete) return std::nullopt;
  // A pair is made after its parts, so going down the numbers counts each once, however often it is used.
  std::map<Expression, int, std::greater<>> uses{{expression, 1}};
  while (uses.begin()->first >= ranks_) {
    const auto [pair, count] = *uses.begin();
    uses.erase(uses.begin());
    for (const Expression part : {pairs_[pair - ranks_].left, pairs_[pair - ranks_].right})
      uses[part] = std::min(uses[part] + count, 2);
  }
  std::array<std::vector<int>, 3> by_uses;
  for (int rank = 0; rank < ranks_; ++rank) by_uses[uses[rank]].push_back(rank);
  std::string faults;
  if (!by_uses[2].empty()) faults = fmt::format("counts in[{}] of {} twice", block, name_ranks(by_uses[2]));
  if (!by_uses[0].empty())
    faults +=
        fmt::format("{}lacks in[{}] of {}", faults.empty() ? "" : " and ", block, name_ranks(by_uses[0]));
  if (!faults.empty()) return faults;
  if (is_pair) pairs_[expression - ranks_].known_complete = true;
  return std::nullopt;
}

}  // namespace tutti::core
