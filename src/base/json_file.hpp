// Reads a JSON file that people write, and names the place of each fault in it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/json_tree.hpp"
#include "base/numbers.hpp"

namespace tutti::core {

inline constexpr std::size_t kMaxJsonBytes = 16 * kMiB;

// A value and its path, such as $.server_list[0]. Each accessor throws if the value is of another kind.
class JsonValue {
 public:
  // `origin` begins every error message.
  static JsonValue read_file(const std::string& file, const std::string& origin);
  static JsonValue parse(const std::string& text, const std::string& origin);

  // A null or an empty string counts as absent.
  std::optional<JsonValue> find(std::string_view key) const;
  JsonValue at(std::string_view key) const;
  std::vector<JsonValue> elements(std::size_t most) const;
  // These three take a number or a string alike.
  std::string text() const;
  int integer(int least, int most) const;
  double real(double least, double most) const;
  std::vector<std::string> keys() const;

  // In our own formats, a misspelt key must not pass for an absent one, nor a repeated one for the last.
  void allow_only(const std::vector<std::string_view>& known) const;
  // `kind` is like "a plan", and every file of that kind has `telling_key`.
  void require_version(std::string_view kind, std::string_view telling_key, int newest) const;
  // An error of `action` is about this value.
  template <class Action>
  auto blamed_for(const Action& action) const {
    try {
      return action();
    } catch (const Error& error) {
      refuse(fmt::format("is wrong: {}", error.what()));
    }
  }

  const std::string& path() const { return path_; }
  // The same whatever the file's spacing, encoding and order of keys.
  std::string canonical_text() const;

  // These complete "PATH ..." and "PATH is VALUE; ...".
  [[noreturn]] void refuse(std::string_view cause) const;
  [[noreturn]] void refuse_value(std::string_view advice) const;

 private:
  JsonValue(std::shared_ptr<const JsonTree> tree, JsonTree::Index index, std::string path)
      : tree_(std::move(tree)), index_(index), path_(std::move(path)) {}

  JsonTree::Kind kind() const { return tree_->kind(index_); }
  bool is_number_or_string() const;
  void require_object() const;

  std::shared_ptr<const JsonTree> tree_;
  JsonTree::Index index_;
  std::string path_;
};

// With its quotes.
std::string json_string(std::string_view text);

}  // namespace tutti::core
