#include "cli/common/variables.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/suggestion.hpp"
#include "base/text.hpp"

namespace tutti::cli {
namespace {

constexpr std::array<std::string_view, 5> kOurPrefixes{"TUTTI_", "NCCL_", "RCCL_", "HCCL_", "GLOO_"};
constexpr auto kReadElsewhere = std::to_array<std::string_view>(
    {"TUTTI_RANK", "TUTTI_WORLD_SIZE", "TUTTI_LOCAL_WORLD_SIZE", "TUTTI_JOB", "TUTTI_HOST_DEVICES",
     "TUTTI_MPI_SUMMARY", "TUTTI_REPLACE_GLOO", "TUTTI_REPORT_TO", "NCCL_ALGO", "NCCL_COMM_BLOCKING"});

}  // namespace

std::map<std::string, std::string> environment_variables() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry)
    if (const std::string_view text = *entry; text.find('=') != std::string_view::npos)
      variables.emplace(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  return variables;
}

bool has_our_prefix(std::string_view variable) {
  return std::ranges::any_of(kOurPrefixes,
                             [&](std::string_view prefix) { return variable.starts_with(prefix); });
}

const core::SettingInfo* setting_behind(std::string_view variable) {
  if (is_read_elsewhere(variable)) return nullptr;
  for (const core::SettingInfo& setting : core::setting_table())
    if (setting.variable == variable ||
        std::ranges::count(setting.aliases, variable, &core::SettingAlias::variable) != 0)
      return &setting;
  return nullptr;
}

core::Translation translate(const core::SettingInfo& setting, std::string_view variable,
                            std::string_view value) {
  const auto alias = std::ranges::find(setting.aliases, variable, &core::SettingAlias::variable);
  return alias == setting.aliases.end() ? core::Translation(value) : alias->translate(core::trim(value));
}

core::Settings settings_from(const std::string& variable, const std::string& value) {
  const std::string assignment = variable + "=" + value;
  const std::array<const char*, 2> variables{assignment.c_str(), nullptr};
  tutti_options options = TUTTI_OPTIONS_INIT;
  options.variables = variables.data();
  return core::amend_settings({}, &options);
}

bool is_read_elsewhere(std::string_view variable) {
  return std::ranges::count(kReadElsewhere, variable) != 0;
}

std::string_view likely_meant(std::string_view variable) {
  std::vector<std::string_view> known(kReadElsewhere.begin(), kReadElsewhere.end());
  for (const core::SettingInfo& setting : core::setting_table()) {
    known.emplace_back(setting.variable);
    for (const core::SettingAlias& alias : setting.aliases) known.emplace_back(alias.variable);
  }
  // All our variables have the prefix, so it says nothing about how alike two of them are.
  constexpr std::string_view kOwn = "TUTTI_";
  const std::size_t most_edits =
      variable.starts_with(kOwn) ? std::clamp<std::size_t>((variable.size() - kOwn.size() + 1) / 3, 1, 3) : 2;
  const std::string_view nearest = core::nearest_word(variable, known, most_edits);
  // Other libraries have variables that extend those that we read, such as NCCL_DEBUG_SUBSYS.
  return nearest.empty() && variable.starts_with(kOwn) ? core::only_word_with_stem(variable, known) : nearest;
}

std::string misspelling_in(std::string_view variable) {
  if (setting_behind(variable) != nullptr || is_read_elsewhere(variable)) return "";
  // RCCL_ALGO is no slip of the finger, but it is not read either.
  if (const std::string_view meant = likely_meant(variable); !meant.empty())
    return fmt::format("{} is not read; did you mean {}?", variable, meant);
  return variable.starts_with("TUTTI_") ? fmt::format("{} is no setting; `tutti --help` lists them", variable)
                                        : "";
}

std::vector<std::string> misspelt_variables() {
  std::vector<std::string> messages;
  for (const auto& [variable, value] : environment_variables())
    if (variable.starts_with("TUTTI_") && !likely_meant(variable).empty())
      if (const std::string message = misspelling_in(variable); !message.empty()) messages.push_back(message);
  return messages;
}

}  // namespace tutti::cli
