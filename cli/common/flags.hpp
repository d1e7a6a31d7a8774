// Each subcommand declares its flags in a flags.hpp. Only main.cpp includes those, since CLI11 is slow to
// compile.
#pragma once

#include <fmt/core.h>
#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <memory>
#include <span>

#include "base/text.hpp"
#include "base/types.hpp"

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

}  // namespace tutti::cli
