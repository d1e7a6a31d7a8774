#include "check/expressions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "plan/plan.hpp"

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
  std::vector<bool> present(ranks_);
  for (std::vector<Expression> unvisited{expression}; !unvisited.empty();) {
    const Expression next = unvisited.back();
    unvisited.pop_back();
    if (next >= ranks_)
      unvisited.insert(unvisited.end(), {pairs_[next - ranks_].left, pairs_[next - ranks_].right});
    else if (present[next])
      return fmt::format("counts {} twice", describe(input(next, block)));
    else
      present[next] = true;
  }
  for (int rank = 0; rank < ranks_; ++rank)
    if (!present[rank]) return fmt::format("lacks {}", describe(input(rank, block)));
  if (is_pair) pairs_[expression - ranks_].known_complete = true;
  return std::nullopt;
}

}  // namespace tutti::core
