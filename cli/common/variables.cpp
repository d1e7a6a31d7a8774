#include "cli/common/variables.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/text.hpp"

namespace tutti::cli {
namespace {

constexpr std::array<std::string_view, 5> kOurPrefixes{"TUTTI_", "NCCL_", "RCCL_", "HCCL_", "GLOO_"};
constexpr auto kReadElsewhere = std::to_array<std::string_view>(
    {"TUTTI_RANK", "TUTTI_WORLD_SIZE", "TUTTI_LOCAL_WORLD_SIZE", "TUTTI_JOB", "TUTTI_HOST_DEVICES",
     "TUTTI_MPI_SUMMARY", "TUTTI_REPLACE_GLOO", "TUTTI_REPORT_TO", "NCCL_ALGO", "NCCL_COMM_BLOCKING"});

// Levenshtein's.
std::size_t distance_between(const std::string& one, const std::string& other) {
  std::vector<std::size_t> row(other.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : one) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == other[column - 1] ? 0 : 1);
      diagonal = std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
    }
  }
  return row.back();
}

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

bool is_read_elsewhere(std::string_view variable) {
  return std::ranges::count(kReadElsewhere, variable) != 0;
}

std::string_view likely_meant(std::string_view variable) {
  std::vector<std::string_view> known(kReadElsewhere.begin(), kReadElsewhere.end());
  for (const core::SettingInfo& setting : core::setting_table()) {
    known.emplace_back(setting.variable);
    for (const core::SettingAlias& alias : setting.aliases) known.emplace_back(alias.variable);
  }
  const auto distance = [typed = core::lower_case(variable)](std::string_view name) {
    return distance_between(typed, core::lower_case(name));
  };
  const std::string_view nearest = std::ranges::min(known, {}, distance);
  return distance(nearest) <= (variable.starts_with("TUTTI_") ? 3 : 2) ? nearest : "";
}

std::string misspelling_in(std::string_view variable) {
  if (setting_behind(variable) != nullptr || is_read_elsewhere(variable)) return "";
  // RCCL_ALGO is no slip of the finger, but it is not read either.
  if (const std::string_view meant = likely_meant(variable); !meant.empty())
    return fmt::format("{} is not read; did you mean {}?", variable, meant);
  return variable.starts_with("TUTTI_") ? fmt::format("{} is no setting; `tutti --help` lists them", variable)
                                        : "";
}

}  // namespace tutti::cli
