#include "check/expressions.hpp"

#include <fmt/core.h>

#include <bit>

namespace tutti::core {

Expression Expressions::reduction(const std::vector<Expression>& operands) {
  const auto [entry, added] = numbers_.emplace(operands, inputs_ + static_cast<int>(operands_.size()));
  if (added) operands_.push_back(&entry->first);
  return entry->second;
}

std::string Expressions::name(Expression input_number) const {
  return describe(input(input_number / blocks_, input_number % blocks_));
}

std::optional<Expression> Expressions::collect_inputs(Expression expression, std::vector<bool>& seen) const {
  if (is_input(expression)) {
    if (seen[expression]) return expression;
    seen[expression] = true;
    return std::nullopt;
  }
  for (const Expression operand : operands(expression))
    if (const auto repeated = collect_inputs(operand, seen)) return repeated;
  return std::nullopt;
}

Expression Expressions::as_pairs(Expression expression) {
  return is_input(expression) ? expression : as_pairs(operands(expression));
}

Expression Expressions::as_pairs(std::span<const Expression> operands) {
  if (operands.size() == 1) return as_pairs(operands.front());
  const std::size_t split = std::bit_floor(operands.size() - 1);
  return reduction({as_pairs(operands.first(split)), as_pairs(operands.subspan(split))});
}

Refutation Expressions::contrast(Expression found, Expression wanted) {
  std::vector<bool> present(inputs_);
  std::vector<bool> needed(inputs_);
  collect_inputs(wanted, needed);
  if (const auto repeated = collect_inputs(found, present))
    return {Property::result, fmt::format("counts {} twice", name(*repeated))};
  for (Expression each = 0; each < inputs_; ++each)
    if (needed[each] && !present[each]) return {Property::result, fmt::format("lacks {}", name(each))};
  for (Expression each = 0; each < inputs_; ++each)
    if (present[each] && !needed[each])
      return {Property::result, fmt::format("wrongly includes {}", name(each))};
  if (is_input(found)) return {Property::result, "is copied, so the operator never applies"};
  if (as_pairs(found) != as_pairs(wanted)) return {Property::order, "is not summed in the fixed order"};
  return {Property::rounding, "is rounded more than once"};
}

}  // namespace tutti::core
