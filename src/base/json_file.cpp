#include "base/json_file.hpp"

#include <fmt/ranges.h>

#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/document.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

using Json = nlohmann::json;

constexpr bool kAllowComments = true;

// Checks syntax and depth, and keeps nothing but the path to where it is.
class Surveyor final : public Json::json_sax_t {
 public:
  explicit Surveyor(std::string_view origin) : origin_(origin) {}

  bool null() override { return pass_value(); }
  bool boolean(bool /*value*/) override { return pass_value(); }
  bool number_integer(number_integer_t /*value*/) override { return pass_value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return pass_value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return pass_value(); }
  bool string(string_t& /*value*/) override { return pass_value(); }
  bool binary(binary_t& /*value*/) override { return pass_value(); }
  bool start_object(std::size_t /*size*/) override { return enter(false); }
  bool start_array(std::size_t /*size*/) override { return enter(true); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    levels_.back().key = printable(name, 40);
    if (!levels_.back().keys.insert(name).second && repeated_key.empty()) repeated_key = path();
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view what = error.what();
    // The library begins with its own error code in brackets.
    const std::string cause(cut(what, ']').value_or(Halves{{}, what}).after);
    refuse_file(origin_, fmt::format("invalid JSON near {}: {}", path(), printable(cause, 240)));
  }

  // The path of the first.
  std::string repeated_key;

 private:
  struct Level {
    bool is_list;
    std::size_t index = 0;
    std::string key{};
    std::set<std::string> keys{};
  };

  bool pass_value() {
    if (!levels_.empty()) ++levels_.back().index;
    return true;
  }

  bool enter(bool is_list) {
    if (levels_.size() == kMaxJsonDepth)
      refuse_file(origin_,
                  fmt::format("{} is nested too deeply; the limit is {} levels", path(), kMaxJsonDepth));
    levels_.push_back({is_list});
    return true;
  }

  bool leave() {
    levels_.pop_back();
    return pass_value();
  }

  std::string path() const {
    std::string text = "$";
    for (const Level& level : levels_) {
      if (level.is_list)
        text += fmt::format("[{}]", level.index);
      else if (!level.key.empty())
        text += fmt::format(".{}", level.key);
    }
    return text;
  }

  std::string_view origin_;
  std::vector<Level> levels_;
};

}  // namespace

struct JsonValue::Document {
  std::string origin;
  Json root;
  std::string repeated_key;
};

JsonValue JsonValue::read_file(const std::string& file, const std::string& origin) {
  return parse(read_document(file, origin, kMaxJsonBytes), origin);
}

JsonValue JsonValue::parse(const std::string& text, const std::string& origin) {
  Surveyor surveyor(origin);
  Json::sax_parse(text, &surveyor, Json::input_format_t::json, true, kAllowComments);
  const auto document = std::make_shared<const Document>(
      Document{origin, Json::parse(text, nullptr, true, kAllowComments), surveyor.repeated_key});
  return {document, document->root, "$"};
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  if (!value_->is_object()) refuse_value("it must be an object");
  const auto member = value_->find(std::string(key));
  if (member == value_->end() || member->is_null()) return std::nullopt;
  if (member->is_string() && trim(member->get_ref<const std::string&>()).empty()) return std::nullopt;
  return JsonValue(document_, *member, fmt::format("{}.{}", path_, key));
}

JsonValue JsonValue::at(std::string_view key) const {
  if (const auto member = find(key)) return *member;
  refuse_file(document_->origin, fmt::format("{}.{} is missing or empty", path_, key));
}

std::vector<JsonValue> JsonValue::elements(std::size_t most) const {
  if (!value_->is_array()) refuse_value("it must be a list");
  if (value_->size() > most) refuse(fmt::format("has {} entries; the limit is {}", value_->size(), most));
  std::vector<JsonValue> values;
  values.reserve(value_->size());
  for (const Json& element : *value_) {
    JsonValue value(document_, element, fmt::format("{}[{}]", path_, values.size()));
    values.push_back(std::move(value));
  }
  return values;
}

std::string JsonValue::text() const {
  if (value_->is_number()) return value_->dump();
  if (!value_->is_string()) refuse_value("it must be a string or a number");
  return std::string(trim(value_->get_ref<const std::string&>()));
}

int JsonValue::integer(int least, int most) const {
  const auto number = value_->is_number() || value_->is_string() ? parse_real(text()) : std::nullopt;
  if (!number || *number < least || *number > most || *number != std::floor(*number))
    refuse_value(fmt::format("it must be a whole number from {} to {}", least, most));
  return static_cast<int>(*number);
}

double JsonValue::real(double least, double most) const {
  const auto number = value_->is_number() || value_->is_string() ? parse_real(text()) : std::nullopt;
  if (!number || *number < least || *number > most)
    refuse_value(fmt::format("it must be a number from {} to {}", least, most));
  return *number;
}

std::vector<std::string> JsonValue::keys() const {
  if (!value_->is_object()) refuse_value("it must be an object");
  std::vector<std::string> names;
  for (const auto& member : value_->items()) names.push_back(member.key());
  return names;
}

void JsonValue::allow_only(const std::vector<std::string_view>& known) const {
  if (!document_->repeated_key.empty())
    refuse_file(document_->origin, document_->repeated_key + " is given twice");
  for (const std::string& key : keys())
    if (key != "comment" && std::ranges::find(known, key) == known.end())
      refuse(fmt::format("has the key '{}'; choose from {} and comment", printable(key, 40),
                         fmt::join(known, ", ")));
}

void JsonValue::require_version(std::string_view kind, std::string_view telling_key, int newest) const {
  if (!find(telling_key)) refuse(fmt::format("has no {}, so this is not {}", telling_key, kind));
  if (const JsonValue version = at("version"); version.integer(1, INT_MAX) > newest)
    version.refuse_value(
        fmt::format("this release reads up to version {}, so install a newer Tutti", newest));
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string JsonValue::canonical_text() const { return value_->dump(); }

void JsonValue::refuse(std::string_view cause) const {
  refuse_file(document_->origin, fmt::format("{} {}", path_, cause));
}

void JsonValue::refuse_value(std::string_view advice) const {
  std::string shown = value_->is_array() ? "a list" : "an object";
  if (value_->is_primitive()) shown = printable(value_->dump(-1, ' ', true), 80);
  refuse(fmt::format("is {}; {}", shown, advice));
}

}  // namespace tutti::core
