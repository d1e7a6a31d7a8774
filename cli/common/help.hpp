// The pages of --help.
#pragma once

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <vector>

#include "cli/common/layout.hpp"

namespace tutti::cli {

inline constexpr const char* kGeneralGroup = "General";
inline constexpr std::size_t kOptionColumn = 28;

// What a page has beside the options.
struct HelpPage {
  // Each follows the command's name.
  std::vector<std::string> usages;
  // Paragraphs.
  std::vector<std::string> details{};
  // Sections that follow the options, already laid out.
  std::string appendix{};
  std::vector<std::string> examples;
};

// "tutti bench moe"
inline std::string full_name_of(const CLI::App& command) {
  const CLI::App* parent = command.get_parent();
  return parent == nullptr ? command.get_name() : full_name_of(*parent) + " " + command.get_name();
}

inline std::vector<const CLI::App*> subcommands_of(const CLI::App& command) {
  return command.get_subcommands([](const CLI::App*) { return true; });
}

// The short ones come first.
inline std::vector<std::string> names_of(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

inline std::string help_of_option(const CLI::Option& option) {
  std::vector<std::string> words;
  if (option.nonpositional()) words.push_back(fmt::format("{}", fmt::join(names_of(option), ", ")));
  const bool has_value = option.get_items_expected_max() > 0;
  if (has_value) words.push_back(option.get_type_name());
  const std::string fallback = has_value ? option.get_default_str() : "";
  return wrapped(option.get_description() + (fallback.empty() ? "" : " (default: " + fallback + ")"),
                 kOptionColumn, fmt::format("  {}", fmt::join(words, " ")));
}

// The groups keep the order in which they were declared, and the general one comes last.
inline std::string help_of_options(const CLI::App& command) {
  const auto group_of = [&](const CLI::Option* option) -> std::string {
    return option == command.get_help_ptr() ? kGeneralGroup : option->get_group();
  };
  std::vector<std::string> groups;
  for (const CLI::Option* option : command.get_options())
    if (const std::string group = group_of(option);
        !group.empty() && group != kGeneralGroup && std::ranges::count(groups, group) == 0)
      groups.push_back(group);
  groups.emplace_back(kGeneralGroup);
  std::string text;
  for (const std::string& group : groups) {
    text += fmt::format("\n{}:\n", group);
    for (const CLI::Option* option : command.get_options())
      if (group_of(option) == group) text += help_of_option(*option);
  }
  return text;
}

inline std::string help_of(const CLI::App& command, const HelpPage& page) {
  constexpr std::size_t kSubcommandColumn = 12;
  std::string text = wrapped(command.get_description() + ".") + "\n";
  for (const std::string& usage : page.usages)
    text += fmt::format("{:<7}{} {}\n", &usage == page.usages.data() ? "Usage:" : "", full_name_of(command),
                        usage);
  for (const std::string& paragraph : page.details) text += "\n" + wrapped(paragraph);
  if (!subcommands_of(command).empty()) text += "\nSubcommands:\n";
  for (const CLI::App* subcommand : subcommands_of(command))
    text += wrapped(subcommand->get_description(), kSubcommandColumn, "  " + subcommand->get_name());
  text += help_of_options(command);
  text += page.appendix;
  const std::string label = page.examples.size() == 1 ? "Example: " : "Examples: ";
  return fmt::format("{}\n{}{}\n", text, label,
                     fmt::join(page.examples, "\n" + std::string(label.size(), ' ')));
}

inline void set_help(CLI::App& command, const HelpPage& page) {
  command.formatter_fn([page](const CLI::App* shown, const std::string&, CLI::AppFormatMode) {
    return help_of(*shown, page);
  });
}

inline CLI::App& add_command(CLI::App& parent, const char* name, const char* summary, const HelpPage& page) {
  CLI::App& command = *parent.add_subcommand(name, summary);
  set_help(command, page);
  return command;
}

}  // namespace tutti::cli
