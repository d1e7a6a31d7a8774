// fuzz PARSER CORPUS_FOLDER [libFuzzer's flags]. Without arguments it lists the parsers.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "fuzz/parser.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const std::uint8_t*, std::size_t));

namespace {

tutti::test::Parser chosen;

int run(const std::uint8_t* data, std::size_t size) {
  try {
    chosen.parse({reinterpret_cast<const char*>(data), size});
  } catch (const tutti::core::Error&) {
    // A refusal is a right answer.
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto parsers = tutti::test::all_parsers();
  const auto named =
      std::ranges::find(parsers, std::string_view(argc > 2 ? argv[1] : ""), &tutti::test::Parser::name);
  if (named == parsers.end()) {
    for (const auto& parser : parsers) fmt::print("{}\n", parser.name);
    return argc == 1 ? 0 : 2;
  }
  chosen = *named;
  const std::filesystem::path corpus = argv[2];
  create_directories(corpus);
  for (int number = 0; const std::string& sample : chosen.samples())
    std::ofstream(corpus / fmt::format("sample{}", number++)) << sample;
  argv[1] = argv[0];
  return LLVMFuzzerRunDriver(&--argc, &++argv, run);
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "fuzz: %s\n", error.what()));
  return 1;
}
