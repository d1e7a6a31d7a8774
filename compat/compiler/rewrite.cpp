#include "compiler/rewrite.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace tutti::compiler {
namespace {

constexpr std::string_view kOptimized = R"(__attribute__((optimize("O2", "inline", "no-strict-aliasing"))))";

// Macros that device code uses may test it too, so this looks at all files.
bool tests_architecture(const Source& source) {
  return std::ranges::any_of(source.files(), [](std::string_view name) {
    // Line markers also name the working folder.
    if (!std::filesystem::is_regular_file(name)) return false;
    std::ifstream file{std::string(name)};
    const std::string text(std::istreambuf_iterator<char>(file), {});
    return text.find("__CUDA_ARCH__") != text.npos || text.find("__HIP_DEVICE_COMPILE__") != text.npos;
  });
}

void rewrite_words(Source& source) {
  for (At at = 1; at < source.end(); ++at) {
    if (!source[at].text.starts_with("__") || source.is(source[at].parent - 2, "__attribute__")) continue;
    if (is_marker(source, at)) source.replace(at, "");
    // It cannot be a macro, since the standard library writes it in attributes.
    if (source.is(at, "__noinline__") && !source.is(at - 1, "::"))
      source.replace(at, "__attribute__((noinline))");
  }
}

// Lambdas and unmarked functions run in kernels too, so this covers the whole file.
void rewrite_assertions(Source& source) {
  bool is_declared = false;
  for (At at = 1; at < source.end(); ++at) {
    is_declared |= source.is(at, "fail_assertion");
    if (is_declared && source.is(at, "__assert_fail") && !source.is(at - 1, "void"))
      source.replace(at, "::tutti_compat::fail_assertion");
  }
}

// The host's function of this name counts microseconds.
void rewrite_clock(Source& source, const Declaration& function) {
  for (At at = function.body; at < source[function.body].partner; ++at)
    if (source.is(at, "clock") && source.is(at + 1, "(") && source.is(at + 2, ")") &&
        !source.is(at - 1, {".", "->", "::"}))
      source.replace(at, "clock64");
}

std::string rewrite_all(Source& source) {
  const std::vector<Declaration> declarations = marked_declarations(source);
  const bool optimizes = source.mentions({1, source.end()}, {"tutti_optimize_device_code"});
  rewrite_words(source);
  rewrite_assertions(source);
  rewrite_launches(source);
  rewrite_variables(source, declarations);
  rewrite_volatile_uses(source, declarations);
  for (const Declaration& function : declarations) {
    if (function.body == 0 || !function.has(source, {"__global__", "__device__"})) continue;
    rewrite_ptx(source, function);
    if (!function.has(source, {"__host__"})) rewrite_clock(source, function);
    if (function.has(source, {"__global__"}))
      rewrite_kernel(source, function, optimizes ? kOptimized : "");
    else if (optimizes && !function.is_lambda)
      source.replace(function.marker, std::string(kOptimized));
  }
  return source.edited();
}

}  // namespace

std::vector<std::string> rewrite(std::string preprocessed,
                                 const std::function<std::optional<std::string>()>& for_gpu) {
  Source source(std::move(preprocessed));
  std::optional<std::string> text_for_gpu = tests_architecture(source) ? for_gpu() : std::nullopt;
  if (!text_for_gpu) return {rewrite_all(source)};
  const Source other(std::move(*text_for_gpu));
  std::vector<std::string> results;
  for (const Branches branches : {Branches::where_possible, Branches::where_needed}) {
    Source merged(with_gpu_branches(source, other, branches));
    results.push_back(rewrite_all(merged));
  }
  if (results.front() == results.back()) results.pop_back();
  return results;
}

}  // namespace tutti::compiler
