#include "base/json_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/document.hpp"
#include "base/suggestion.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

using JsonKind = JsonTree::Kind;

// Of an object whose keys are all read. No format has nearly as many.
constexpr std::size_t kMostKeys = 1024;

void append_canonical(std::string& text, const JsonTree& tree, JsonTree::Index value) {
  if (tree.kind(value) == JsonKind::list) {
    text += '[';
    for (auto entry = value + 1; entry != tree.after(value); entry = tree.after(entry)) {
      if (entry != value + 1) text += ',';
      append_canonical(text, tree, entry);
    }
    text += ']';
  } else if (tree.kind(value) == JsonKind::object) {
    text += '{';
    for (const auto key : tree.keys(value)) {
      text += fmt::format("{}{}:", text.back() == '{' ? "" : ",", json_string(tree.text(key)));
      append_canonical(text, tree, key + 1);
    }
    text += '}';
  } else {
    text += tree.kind(value) == JsonKind::string ? json_string(tree.text(value)) : tree.text(value);
  }
}

}  // namespace

JsonValue JsonValue::read_file(const std::string& file, const std::string& origin) {
  return parse(read_document(file, origin, kMaxJsonBytes), origin);
}

JsonValue JsonValue::parse(const std::string& text, const std::string& origin) {
  return {std::make_shared<const JsonTree>(text, origin), 0, "$"};
}

bool JsonValue::is_number_or_string() const {
  return kind() == JsonKind::number || kind() == JsonKind::string;
}

void JsonValue::require_object() const {
  if (kind() != JsonKind::object) refuse_value("it must be an object");
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  require_object();
  JsonTree::Index member = 0;
  for (auto at = index_ + 1; at != tree_->after(index_); at = tree_->after(at + 1))
    if (tree_->text(at) == key) member = at + 1;
  if (member == 0 || tree_->kind(member) == JsonKind::null) return std::nullopt;
  if (tree_->kind(member) == JsonKind::string && trim(tree_->text(member)).empty()) return std::nullopt;
  return JsonValue(tree_, member, fmt::format("{}.{}", path_, key));
}

JsonValue JsonValue::at(std::string_view key) const {
  if (const auto member = find(key)) return *member;
  refuse_file(tree_->origin(), fmt::format("{}.{} is missing or empty", path_, key));
}

std::vector<JsonValue> JsonValue::elements(std::size_t most) const {
  if (kind() != JsonKind::list) refuse_value("it must be a list");
  const std::size_t count = tree_->entries(index_);
  if (count > most) refuse(fmt::format("has {} entries; the limit is {}", count, most));
  std::vector<JsonValue> values;
  values.reserve(count);
  for (auto entry = index_ + 1; values.size() < count; entry = tree_->after(entry)) {
    JsonValue value(tree_, entry, fmt::format("{}[{}]", path_, values.size()));
    values.push_back(std::move(value));
  }
  return values;
}

std::string JsonValue::text() const {
  if (!is_number_or_string()) refuse_value("it must be a string or a number");
  return std::string(trim(tree_->text(index_)));
}

int JsonValue::integer(int least, int most) const {
  const auto number = is_number_or_string() ? parse_real(text()) : std::nullopt;
  if (!number || *number < least || *number > most || *number != std::floor(*number))
    refuse_value(fmt::format("it must be a whole number from {} to {}", least, most));
  return static_cast<int>(*number);
}

double JsonValue::real(double least, double most) const {
  const auto number = is_number_or_string() ? parse_real(text()) : std::nullopt;
  if (!number || *number < least || *number > most)
    refuse_value(fmt::format("it must be a number from {} to {}", least, most));
  return *number;
}

std::vector<std::string> JsonValue::keys() const {
  require_object();
  const std::vector<JsonTree::Index> found = tree_->keys(index_);
  if (found.size() > kMostKeys) refuse(fmt::format("has {} keys; the limit is {}", found.size(), kMostKeys));
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const auto key : found) names.emplace_back(tree_->text(key));
  return names;
}

void JsonValue::allow_only(const std::vector<std::string_view>& known) const {
  if (!tree_->repeated_key().empty()) refuse_file(tree_->origin(), tree_->repeated_key() + " is given twice");
  for (const std::string& key : keys())
    if (key != "comment" && std::ranges::find(known, key) == known.end())
      refuse(fmt::format("has the key '{}'; choose from {} and comment{}", printable(key, 40),
                         fmt::join(known, ", "), did_you_mean(key, known)));
}

void JsonValue::require_version(std::string_view kind, std::string_view telling_key, int newest) const {
  if (!find(telling_key)) refuse(fmt::format("has no {}, so this is not {}", telling_key, kind));
  if (const JsonValue version = at("version"); version.integer(1, INT_MAX) > newest)
    version.refuse_value(
        fmt::format("this release reads up to version {}, so install a newer Tutti", newest));
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string JsonValue::canonical_text() const {
  std::string text;
  append_canonical(text, *tree_, index_);
  return text;
}

void JsonValue::refuse(std::string_view cause) const {
  refuse_file(tree_->origin(), fmt::format("{} {}", path_, cause));
}

void JsonValue::refuse_value(std::string_view advice) const {
  std::string shown = kind() == JsonKind::list ? "a list" : "an object";
  if (!tree_->is_container(index_)) shown = printable(canonical_text(), 80);
  refuse(fmt::format("is {}; {}", shown, advice));
}

}  // namespace tutti::core
