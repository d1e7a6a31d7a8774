#include "cli/tune/variants.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/common/variables.hpp"
#include "cli/tune/shell_words.hpp"
#include "select/preference.hpp"

namespace tutti::cli {
namespace {

constexpr std::size_t kMostVariants = 10'000;

// A backslash keeps the next separator, or backslash, in its field.
std::vector<std::string> fields_of(std::string_view text, char separator) {
  std::vector<std::string> fields(1);
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool escapes =
        text[at] == '\\' && at + 1 < text.size() && (text[at + 1] == separator || text[at + 1] == '\\');
    if (!escapes && text[at] == separator)
      fields.emplace_back();
    else
      fields.back() += text[escapes ? ++at : at];
  }
  return fields;
}

std::pair<std::string, std::string> assignment_in(const std::string& text, const char* flag) {
  const std::string name = text.substr(0, text.find('='));
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (name.empty() || name == text || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
      !std::ranges::all_of(name, is_plain))
    core::fail(TUTTI_INVALID_ARGUMENT, "{} has '{}'; write NAME=VALUE, with a variable's name", flag, text);
  if (const std::string misspelling = misspelling_in(name); !misspelling.empty())
    core::fail(TUTTI_INVALID_ARGUMENT, "{} has '{}', but {}", flag, text, misspelling);
  return {name, text.substr(name.size() + 1)};
}

Variant named_set(const std::string& text) {
  const auto halves = core::cut(text, ':');
  if (!halves || halves->before.empty() || halves->before.find('=') != std::string_view::npos)
    core::fail(TUTTI_INVALID_ARGUMENT,
               "--set is '{}'; write it like 'small: TUTTI_BUFFSIZE=1M TUTTI_WAIT=awake'", text);
  Variant set{std::string(halves->before), {}};
  for (const std::string& word : fields_of(halves->after, ' '))
    if (!word.empty())
      std::apply([&](const std::string& name, const std::string& value) { set.variables[name] = value; },
                 assignment_in(word, "--set"));
  return set;
}

// The command would otherwise crash under it, perhaps hours into the sweep.
void require_valid_settings(const Variant& variant) {
  for (const auto& [name, value] : variant.variables)
    if (setting_behind(name) != nullptr) core::parse_preferences(settings_from(name, value).algorithm);
}

}  // namespace

std::vector<Variant> variants_of(const SweepOptions& options) {
  if (options.grids.empty() && options.sets.empty())
    core::fail(TUTTI_INVALID_ARGUMENT,
               "there is nothing to try; give --grid NAME=A,B or --set 'LABEL: NAME=A'");
  std::map<std::string, std::vector<std::string>> axes;
  for (const std::string& grid : options.grids) {
    const auto [name, values] = assignment_in(grid, "--grid");
    for (const std::string& value : fields_of(values, ',')) axes[name].emplace_back(core::trim(value));
  }
  std::vector<Variant> tried(options.sets.empty() ? 1 : 0);
  std::ranges::transform(options.sets, std::back_inserter(tried), named_set);
  for (const auto& [name, values] : axes) {
    if (tried.size() * values.size() > kMostVariants)
      core::fail(TUTTI_INVALID_ARGUMENT, "the grids have over {} points; take fewer values", kMostVariants);
    std::vector<Variant> finer;
    for (const Variant& coarse : tried)
      for (const std::string& value : values) {
        Variant& point = finer.emplace_back(coarse);
        point.name += (point.name.empty() ? "" : " ") + shell_assignments({{name, value}});
        if (!point.variables.emplace(name, value).second)
          core::fail(TUTTI_INVALID_ARGUMENT, "both a --set and a --grid give {}; leave it out of one", name);
      }
    tried = std::move(finer);
  }

  std::vector<Variant> all{{"baseline", {}}};
  for (const std::string& text : options.base) {
    const auto [name, value] = assignment_in(text, "--base");
    all.front().variables[name] = value;
  }
  for (Variant& variant : tried) {
    if (std::ranges::count(all, variant.name, &Variant::name) != 0)
      core::fail(TUTTI_INVALID_ARGUMENT, "the setting '{}' is given twice; give each once", variant.name);
    variant.variables.merge(Assignments(all.front().variables));
    all.push_back(std::move(variant));
  }
  std::ranges::for_each(all, require_valid_settings);
  return all;
}

std::string shell_assignments(const Assignments& variables) {
  std::string text;
  for (const auto& [name, value] : variables)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, shell_word(value));
  return text;
}

}  // namespace tutti::cli
