// Symbolic contents of blocks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/cluster.hpp"

namespace tutti::core {

// A rank, or a sum of two expressions. Those that give the same bits have the same number.
using Expression = int;

struct Contents {
  enum class Form : std::uint8_t { nothing, input, partial, finished };

  bool operator==(const Contents&) const = default;

  Form form = Form::nothing;
  // Of which ranks' inputs it is made, and of which part of them.
  std::uint8_t piece = 0;
  std::uint16_t block = 0;
  Expression ranks = 0;
};

class Expressions {
 public:
  explicit Expressions(int ranks) : ranks_(ranks) {}

  // As a kernel sums: n operands split at the largest power of two below n.
  Expression sum(std::span<const Expression> operands);
  Expression in_fixed_order(const Cluster& cluster);

  // Unless `expression` holds every rank once, completes a sentence about it. The ranks stand for their
  // input block `block`.
  std::optional<std::string> find_miscount(Expression expression, int block);

 private:
  struct Pair {
    Expression left;
    Expression right;
    bool known_complete = false;
  };

  int ranks_;
  std::vector<Pair> pairs_;
  std::unordered_map<std::uint64_t, Expression> numbers_;
};

}  // namespace tutti::core
