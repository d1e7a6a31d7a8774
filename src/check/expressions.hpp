// Symbolic contents of blocks. Equal expressions have equal numbers.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "check/checker.hpp"

namespace tutti::core {

using Expression = int;

class Expressions {
 public:
  explicit Expressions(int blocks_per_rank, int ranks)
      : blocks_(blocks_per_rank), inputs_(blocks_per_rank * ranks) {}

  Expression of_input(int rank, int block) const { return rank * blocks_ + block; }
  // One pass of a kernel: the operands in the fixed order, then one rounding.
  Expression reduction(const std::vector<Expression>& operands);

  // Says how `found` differs from `wanted`, completing a sentence about the block that holds it.
  Refutation contrast(Expression found, Expression wanted);

 private:
  bool is_input(Expression expression) const { return expression < inputs_; }
  const std::vector<Expression>& operands(Expression expression) const {
    return *operands_[expression - inputs_];
  }
  std::string name(Expression input) const;

  // Returns an input that occurs twice, if there is one.
  std::optional<Expression> collect_inputs(Expression expression, std::vector<bool>& seen) const;
  // The same sum as a tree of pairs, which keeps the order and forgets the roundings.
  Expression as_pairs(Expression expression);
  Expression as_pairs(std::span<const Expression> operands);

  int blocks_;
  int inputs_;
  std::map<std::vector<Expression>, Expression> numbers_;
  std::vector<const std::vector<Expression>*> operands_;
};

}  // namespace tutti::core
