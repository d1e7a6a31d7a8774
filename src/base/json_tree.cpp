#include "base/json_tree.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/document.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {

class JsonTree::Builder final : public nlohmann::json::json_sax_t {
 public:
  explicit Builder(JsonTree& tree) : tree_(tree) {}

  bool null() override { return add_value(Kind::null, "null"); }
  bool boolean(bool value) override { return add_value(Kind::boolean, value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override {
    return add_value(Kind::number, std::to_string(value));
  }
  bool number_unsigned(number_unsigned_t value) override {
    return add_value(Kind::number, std::to_string(value));
  }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return add_value(Kind::number, nlohmann::json(value).dump());
  }
  bool string(string_t& value) override { return add_value(Kind::string, value); }
  bool binary(binary_t& /*value*/) override { return null(); }
  bool start_object(std::size_t /*size*/) override { return enter(Kind::object); }
  bool start_array(std::size_t /*size*/) override { return enter(Kind::list); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    levels_.back().key = add(Kind::string, name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view what = error.what();
    // The library begins with its own error code in brackets.
    const std::string_view cause = cut(what, ']').value_or(Halves{{}, what}).after;
    refuse_file(tree_.origin_, fmt::format("invalid JSON near {}: {}", path(), shortened(cause, 240)));
  }

 private:
  struct Level {
    Index container;
    // The latest, or 0.
    Index key = 0;
  };

  static std::string shortened(std::string_view text, std::size_t longest) {
    return printable(std::string(text.substr(0, 5 * longest)), longest);
  }

  Index add(Kind kind, std::string_view text) {
    Node& node = tree_.nodes_.emplace_back();
    node.kind = static_cast<std::uint32_t>(kind);
    node.size = text.size();
    node.place = tree_.texts_.size();
    tree_.texts_ += text;
    return tree_.nodes_.size() - 1;
  }

  bool add_value(Kind kind, std::string_view text) {
    add(kind, text);
    return count_entry();
  }

  bool count_entry() {
    if (!levels_.empty()) ++tree_.nodes_[levels_.back().container].size;
    return true;
  }

  bool enter(Kind kind) {
    if (levels_.size() == kMaxJsonDepth)
      refuse_file(tree_.origin_,
                  fmt::format("{} is nested too deeply; the limit is {} levels", path(), kMaxJsonDepth));
    levels_.push_back({add(kind, {})});
    return true;
  }

  bool leave() {
    const Index container = levels_.back().container;
    tree_.nodes_[container].place = tree_.nodes_.size();
    if (tree_.kind(container) == Kind::object && tree_.repeated_key_.empty()) find_repeated_key(container);
    levels_.pop_back();
    return count_entry();
  }

  void find_repeated_key(Index object) {
    std::vector<Index> counted = tree_.keys(object);
    if (counted.size() == tree_.entries(object)) return;
    std::ranges::sort(counted);
    Index& key = levels_.back().key = object + 1;
    while (std::ranges::binary_search(counted, key)) key = tree_.after(key + 1);
    tree_.repeated_key_ = path();
  }

  std::string path() const {
    std::string text = "$";
    for (const auto [container, key] : levels_) {
      if (tree_.kind(container) == Kind::list)
        text += fmt::format("[{}]", tree_.entries(container));
      else if (key != 0)
        text += fmt::format(".{}", shortened(tree_.text(key), 40));
    }
    return text;
  }

  JsonTree& tree_;
  std::vector<Level> levels_;
};

JsonTree::JsonTree(const std::string& text, std::string origin) : origin_(std::move(origin)) {
  constexpr bool kAllowComments = true;
  Builder builder(*this);
  nlohmann::json::sax_parse(text, &builder, nlohmann::json::input_format_t::json, true, kAllowComments);
}

std::vector<JsonTree::Index> JsonTree::keys(Index object) const {
  std::vector<Index> found;
  found.reserve(entries(object));
  for (Index key = object + 1; key != after(object); key = after(key + 1)) found.push_back(key);
  std::ranges::sort(found, {}, [&](Index key) { return std::pair(text(key), ~key); });
  found.erase(std::ranges::unique(found, {}, [&](Index key) { return text(key); }).begin(), found.end());
  return found;
}

}  // namespace tutti::core
