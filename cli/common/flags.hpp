// Each subcommand declares its flags in a flags.hpp. Only main.cpp includes those, since CLI11 is slow to
// compile.
#pragma once

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <memory>
#include <span>

#include "base/suggestion.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "cli/common/help.hpp"

namespace tutti::cli {

// A subcommand may keep the end of the line from the parser, which would read flags and lists into the words
// of a user's program.
struct CommandLine {
  bool is_for(const CLI::App& command) const { return words.size() > 1 && words[1] == command.get_name(); }
  std::vector<std::string> from(std::size_t first) const {
    const std::span rest = words.subspan(std::min(first, words.size()));
    return {rest.begin(), rest.end()};
  }
  void parse_only(std::size_t count) { parsed_words = std::min(count, words.size()); }
  // The program that follows the options of `command`, with its arguments. The parser sees only its name.
  std::vector<std::string> take_program(const CLI::App& command) {
    if (!is_for(command)) return {};
    std::size_t index = 2;
    for (; index < words.size() && *words[index] == '-'; ++index) {
      if (std::string_view(words[index]) == "--") {
        ++index;
        break;
      }
      const CLI::Option* option = command.get_option_no_throw(words[index]);
      if (option != nullptr && option->get_items_expected_max() > 0) ++index;
    }
    parse_only(index + 1);
    return from(index);
  }

  std::span<char*> words;
  std::size_t parsed_words = words.size();
};

struct Subcommand {
  const CLI::App* parser;
  // Owns the options that the parser fills. Returns the exit status.
  std::function<int()> execute;
  // Standard output belongs to a program of the user's.
  bool runs_program = false;
  // It deals with misspelt variables itself.
  bool examines_variables = false;
};

inline CLI::Validator byte_size() {
  const auto convert = [](std::string& text) -> std::string {
    const auto bytes = core::parse_bytes(text);
    if (!bytes || *bytes > core::kMaxBufferBytes)
      return fmt::format("'{}' is no size; write it like 512, 8K, 64M or 1G", text);
    text = std::to_string(*bytes);
    return "";
  };
  return {convert, ""};
}

template <class Number>
CLI::Validator between(Number least, Number most, const char* advice = "") {
  const auto test = [=](std::string& text) -> std::string {
    if (CLI::Range(least, most)(text).empty()) return "";
    return fmt::format("'{}' is not a {}number from {} to {}{}", text,
                       std::is_integral_v<Number> ? "whole " : "", least, most, advice);
  };
  return {test, ""};
}

inline CLI::Validator one_of(const std::vector<std::string_view>& words) {
  const auto test = [words](const std::string& text) -> std::string {
    if (std::ranges::count(words, text) != 0) return "";
    return fmt::format("'{}' is not {}{}", text, fmt::join(words, " or "), core::did_you_mean(text, words));
  };
  return {test, ""};
}

// The options under one heading of --help. A placeholder stands for the value there.
class OptionGroup {
 public:
  OptionGroup(CLI::App& command, const char* heading) : command_(command), heading_(heading) {}

  CLI::Option* flag(const char* names, bool& value, const std::string& help) const {
    return command_.add_flag(names, value, help)->group(heading_);
  }
  template <class Value>
  CLI::Option* option(const char* names, const char* placeholder, Value& value,
                      const std::string& help) const {
    return command_.add_option(names, value, help)->type_name(placeholder)->group(heading_);
  }
  // Its value is not kept.
  CLI::Option* option(const char* names, const char* placeholder, const std::string& help) const {
    return command_.add_option(names)->description(help)->type_name(placeholder)->group(heading_);
  }
  // These two show the present value as the default.
  CLI::Option* text(const char* names, const char* placeholder, std::string& value,
                    const std::string& help) const {
    return option(names, placeholder, value, help)->default_str(value);
  }
  template <class Number>
  CLI::Option* number(const char* names, Number& value, int least, int most, const std::string& help) const {
    return option(names, "N", value, help)->default_str(std::to_string(value))->check(between(least, most));
  }
  // A default of 0 is not shown.
  CLI::Option* size(const char* names, std::size_t& bytes, const std::string& help) const {
    return option(names, "SIZE", bytes, help)
        ->default_str(bytes == 0 ? "" : size_argument(bytes))
        ->transform(byte_size());
  }

 private:
  CLI::App& command_;
  const char* heading_;
};

inline constexpr const char* kOutputGroup = "Output";

// main.cpp acts on it.
inline void add_json_flag(CLI::App& command) {
  command.add_flag("--json")
      ->description("Print the report as one JSON document")
      ->disable_flag_override()
      ->group(kOutputGroup);
}

}  // namespace tutti::cli
