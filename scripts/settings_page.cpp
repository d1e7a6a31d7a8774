// Copies the manual's settings page from standard input to standard output, with its two tables written anew.
#include <fmt/core.h>

#include <cctype>
#include <iostream>

#include "base/settings.hpp"

namespace {

using tutti::core::setting_table;
using tutti::core::SettingAlias;
using tutti::core::SettingInfo;

constexpr std::string_view kVariablesHeading = "| Variable | Field | Values | Default | Meaning |";
constexpr std::string_view kAliasesHeading = "| Alias | Setting | Values | Notes |";

std::string code(std::string_view text) { return text.empty() ? "" : fmt::format("`{}`", text); }

void print_variables() {
  fmt::print("|---|---|---|---|---|\n");
  for (const SettingInfo& setting : setting_table()) {
    std::string meaning =
        fmt::format("{}.{}{}", setting.help, *setting.notes == '\0' ? "" : " ", setting.notes);
    meaning.front() = static_cast<char>(std::toupper(meaning.front()));
    const std::string_view field = setting.field;
    fmt::print("| `{}` | {} | {} | {} | {} |\n", setting.variable, code(field.substr(field.find('>') + 1)),
               setting.accepts, code(setting.fallback), meaning);
  }
}

void print_aliases() {
  fmt::print("|---|---|---|---|\n");
  for (const SettingInfo& setting : setting_table())
    for (const SettingAlias& alias : setting.aliases)
      fmt::print("| `{}` | `{}` | {} | {} |\n", alias.variable, setting.variable, alias.accepts, alias.notes);
}

}  // namespace

int main() try {
  bool in_old_table = false;
  for (std::string line; std::getline(std::cin, line);) {
    if (in_old_table && line.starts_with('|')) continue;
    fmt::print("{}\n", line);
    if (line == kVariablesHeading) print_variables();
    if (line == kAliasesHeading) print_aliases();
    in_old_table = line == kVariablesHeading || line == kAliasesHeading;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
