// Everything that Tutti parses, in the form that a fuzzer needs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tutti::test {

struct Parser {
  const char* name;
  // It may throw core::Error, and nothing else.
  void (*parse)(std::string_view input);
  // Inputs that it accepts. They are made by code, so that they follow the wire version.
  std::vector<std::string> (*samples)();
};

std::vector<Parser> text_parsers();
std::vector<Parser> wire_parsers();

inline std::vector<Parser> all_parsers() {
  std::vector<Parser> parsers = text_parsers();
  for (const Parser& parser : wire_parsers()) parsers.push_back(parser);
  return parsers;
}

}  // namespace tutti::test
