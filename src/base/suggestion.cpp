#include "base/suggestion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kLettersForAnEdit = 3;
constexpr std::size_t kShortestStem = 3;

std::string folded(std::string_view word) {
  std::string letters = lower_case(word.substr(std::min(word.find_first_not_of('-'), word.size())));
  std::ranges::replace(letters, '-', '_');
  return letters;
}

// An edit inserts, deletes or replaces a letter, or swaps two neighbours.
std::size_t edit_distance(const std::string& one, const std::string& other) {
  const std::size_t width = other.size() + 1;
  std::vector<std::size_t> table((one.size() + 1) * width);
  const auto at = [&](std::size_t row, std::size_t column) -> std::size_t& {
    return table[row * width + column];
  };
  for (std::size_t row = 0; row <= one.size(); ++row) {
    for (std::size_t column = 0; column < width; ++column) {
      std::size_t& edits = at(row, column);
      edits = std::max(row, column);
      if (row == 0 || column == 0) continue;
      const std::size_t replaced = at(row - 1, column - 1) + (one[row - 1] == other[column - 1] ? 0 : 1);
      edits = std::min({replaced, at(row - 1, column) + 1, at(row, column - 1) + 1});
      if (row > 1 && column > 1 && one[row - 1] == other[column - 2] && one[row - 2] == other[column - 1])
        edits = std::min(edits, at(row - 2, column - 2) + 1);
    }
  }
  return table.back();
}

}  // namespace

std::string_view only_word_with_stem(std::string_view typed, std::span<const std::string_view> known) {
  const auto shares_stem = [letters = folded(typed)](std::string_view word) {
    const std::string other = folded(word);
    return std::min(letters.size(), other.size()) >= kShortestStem &&
           (other.starts_with(letters) || letters.starts_with(other));
  };
  return std::ranges::count_if(known, shares_stem) == 1 ? *std::ranges::find_if(known, shares_stem) : "";
}

std::string_view nearest_word(std::string_view typed, std::span<const std::string_view> known,
                              std::size_t most_edits) {
  const std::string letters = folded(typed);
  std::string_view nearest;
  std::size_t fewest = most_edits + 1;
  for (const std::string_view word : known) {
    const std::string other = folded(word);
    if (letters.size() > other.size() + most_edits) continue;
    const std::size_t edits = edit_distance(letters, other);
    if (edits >= fewest || edits > std::max(letters.size(), other.size()) / kLettersForAnEdit) continue;
    nearest = word;
    fewest = edits;
  }
  return nearest;
}

std::string did_you_mean(std::string_view typed, std::span<const std::string_view> known) {
  std::string_view meant = nearest_word(typed, known);
  if (meant.empty()) meant = only_word_with_stem(typed, known);
  return meant.empty() ? "" : fmt::format("; did you mean {}?", meant);
}

}  // namespace tutti::core
