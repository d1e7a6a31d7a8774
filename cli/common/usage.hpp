// Says in plain words what is wrong with a command line.
#pragma once

#include "base/error.hpp"
#include "base/suggestion.hpp"
#include "base/text.hpp"
#include "cli/common/help.hpp"

namespace tutti::cli {

// The root, and each subcommand that the line names.
inline std::vector<const CLI::App*> commands_named(const CLI::App& root) {
  std::vector<const CLI::App*> commands{&root};
  while (!commands.back()->get_subcommands().empty())
    commands.push_back(commands.back()->get_subcommands().front());
  return commands;
}

inline std::vector<std::string> leftovers_of(const CLI::App& command) {
  std::vector<std::string> words = command.remaining();
  std::erase(words, "--");
  return words;
}

[[noreturn]] inline void refuse_usage(const CLI::App& command, const std::string& message) {
  core::fail(TUTTI_INVALID_ARGUMENT, "{}\nSee `{} --help`.", core::printable(message, 400),
             full_name_of(command));
}

// A command that also takes an argument has taken the misspelt subcommand for that.
inline void refuse_unknown_subcommand(const CLI::App& root) {
  const CLI::App& command = *commands_named(root).back();
  std::vector<std::string_view> names;
  for (const CLI::App* subcommand : subcommands_of(command)) names.emplace_back(subcommand->get_name());
  std::vector<std::string> words = leftovers_of(command);
  for (const CLI::Option* option : command.get_options())
    if (option->get_positional()) words = option->results();
  if (names.empty() || words.empty() || words.front().starts_with('-')) return;
  if (&command == &root) names.insert(names.end(), {"--help", "--version"});
  const std::string suggestion = core::did_you_mean(words.front(), names);
  if (&command == &root || !suggestion.empty())
    refuse_usage(command, fmt::format("there is no subcommand '{}'{}", words.front(), suggestion));
}

inline std::string describe_leftover(const CLI::App& command, const std::string& word) {
  if (!word.starts_with('-')) return fmt::format("the argument '{}' is not expected", word);
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options())
    if (!option->get_group().empty()) std::ranges::move(names_of(*option), std::back_inserter(names));
  const std::string typed = word.substr(0, word.find('='));
  return fmt::format("there is no option {}{}", typed,
                     core::did_you_mean(typed, std::vector<std::string_view>(names.begin(), names.end())));
}

inline std::string reworded(const CLI::ParseError& error) {
  std::string message = error.what();
  if (error.get_name() == "ArgumentMismatch") {
    const std::string option =
        (message.starts_with('-') ? "" : "--") + message.substr(0, message.find_first_of(": "));
    return option + (message.ends_with("missing")    ? " needs a value"
                     : message.ends_with("override") ? " takes no value"
                                                     : " is given more than once");
  }
  // The parser reads mpirun's -np as -n with the value p.
  if (message.starts_with("--ranks: 'p' ")) return "there is no option -np; did you mean -n?";
  constexpr std::string_view kExcludes = " excludes ";
  if (error.get_name() == "ExcludesError")
    return message.replace(message.find(kExcludes), kExcludes.size(), " cannot be combined with ");
  return message;
}

// An unknown option comes first, since the words after it were read as something else.
[[noreturn]] inline void refuse_line(const CLI::App& root, const CLI::ParseError& error) {
  const std::vector<const CLI::App*> commands = commands_named(root);
  for (const CLI::App* command : commands)
    if (const std::vector<std::string> words = leftovers_of(*command); !words.empty())
      refuse_usage(*command, describe_leftover(*command, words.front()));
  refuse_usage(*commands.back(), reworded(error));
}

}  // namespace tutti::cli
