#include "cli/common/task.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/suggestion.hpp"
#include "base/text.hpp"

namespace tutti::cli {
namespace {

using namespace core;

// Indexed by tutti_type and by Operator.
constexpr auto kTypeLabels = [] {
  std::array<std::string_view, kTypes.size()> labels;
  std::ranges::transform(kTypes, labels.begin(), &TypeInfo::label);
  return labels;
}();
constexpr auto kOpLabels = [] {
  // nccl-tests has one average, so the list ends before the wrapping one.
  std::array<std::string_view, static_cast<std::size_t>(Operator::wrapping_avg)> labels;
  std::copy_n(kOperatorNames.begin(), labels.size(), labels.begin());
  labels[static_cast<std::size_t>(Operator::premul_sum)] = "mulsum";
  return labels;
}();

// Without these, the nearest name to float16 would be bfloat16, and to float64 float.
constexpr auto kNumpyTypeNames =
    std::to_array<Word<std::string_view>>({{"float16", "half"}, {"float32", "float"}, {"float64", "double"}});

// The library's own name for a value is accepted too.
template <class Value, class OwnName>
std::vector<Value> pick(std::string_view flag, std::string_view wanted,
                        std::span<const std::string_view> labels, OwnName own_name) {
  std::vector<Value> values;
  for (std::size_t index = 0; index < labels.size(); ++index)
    if (wanted == "all" || wanted == labels[index] || wanted == own_name(index))
      values.push_back(static_cast<Value>(index));
  if (!values.empty()) return values;
  std::vector<std::string_view> names(labels.begin(), labels.end());
  for (std::size_t index = 0; index < labels.size(); ++index) names.push_back(own_name(index));
  names.emplace_back("all");
  fail(TUTTI_INVALID_ARGUMENT, "{} is '{}'; choose from {} or all{}", flag, wanted,
       fmt::format("{}", fmt::join(labels, ", ")), did_you_mean(wanted, names));
}

template <class Value>
Value only_one(const std::vector<Value>& values, const char* flag) {
  if (values.size() > 1) fail(TUTTI_INVALID_ARGUMENT, "{} is all; name one", flag);
  return values.front();
}

}  // namespace

int Task::blocks() const {
  return std::max(meaning_of(collective).in.blocks(ranks), meaning_of(collective).out.blocks(ranks));
}

std::vector<tutti_type> pick_types(std::string_view wanted) {
  return pick<tutti_type>("--datatype", look_up(kNumpyTypeNames, wanted).value_or(wanted), kTypeLabels,
                          [](std::size_t index) { return kTypes[index].name; });
}

std::vector<Operator> pick_operators(std::string_view wanted) {
  return pick<Operator>("--op", wanted, kOpLabels, [](std::size_t index) { return kOperatorNames[index]; });
}

bool names_operation(std::string_view word) {
  return word == "sendrecv" || word == "alltoall" || find_collective(word);
}

Task pick_operation(std::string_view wanted, std::vector<std::string_view> other_words) {
  if (wanted == "sendrecv") return {.ring = true};
  if (const auto collective = find_collective(wanted == "alltoall" ? "all_to_all" : wanted))
    return {.collective = *collective};
  other_words.insert(other_words.begin(), kCollectiveNames.begin(), kCollectiveNames.end());
  other_words.emplace_back("sendrecv");
  fail(TUTTI_INVALID_ARGUMENT, "the operation is '{}'; choose from {}, or sendrecv{}", wanted,
       fmt::format("{}", fmt::join(kCollectiveNames, ", ")), did_you_mean(wanted, other_words));
}

tutti_type pick_type(std::string_view wanted) { return only_one(pick_types(wanted), "--datatype"); }
Operator pick_operator(std::string_view wanted) { return only_one(pick_operators(wanted), "--op"); }

std::string operation_choices() { return fmt::format("{}, sendrecv", fmt::join(kCollectiveNames, ", ")); }
std::string type_choices() { return fmt::format("{}", fmt::join(kTypeLabels, ", ")); }
std::string operator_choices() { return fmt::format("{}", fmt::join(kOpLabels, ", ")); }

std::string_view type_label(const Task& task) {
  return task.collective == Collective::barrier ? "none" : kTypeLabels[task.type];
}
std::string_view op_label(const Task& task) {
  return task.reduces() ? kOpLabels[static_cast<std::size_t>(task.op)] : "none";
}

}  // namespace tutti::cli
