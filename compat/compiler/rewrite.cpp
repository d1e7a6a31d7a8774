#include "compiler/rewrite.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>

namespace tutti::compiler {
namespace {

constexpr std::string_view kOptimized = R"(__attribute__((optimize("O2", "inline", "no-strict-aliasing"))))";

// It is enough to look at the files that hold device code.
bool tests_architecture(const Source& source) {
  std::vector<std::string_view> files;
  for (const Declaration& declaration : marked_declarations(source))
    if (std::ranges::find(files, source[declaration.marker].file) == files.end())
      files.push_back(source[declaration.marker].file);
  return std::ranges::any_of(files, [](std::string_view name) {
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
    if (!function.has(source, {"__host__"})) rewrite_ptx(source, function);
    if (function.has(source, {"__global__"}))
      rewrite_kernel(source, function, optimizes ? kOptimized : "");
    else if (optimizes && !function.is_lambda)
      source.replace(function.marker, std::string(kOptimized));
  }
  return source.edited();
}

}  // namespace

std::string rewrite(std::string preprocessed, const std::function<std::optional<std::string>()>& for_gpu) {
  Source source(std::move(preprocessed));
  std::optional<std::string> other = tests_architecture(source) ? for_gpu() : std::nullopt;
  if (!other) return rewrite_all(source);
  Source merged(with_guarded_code(source, Source(std::move(*other))));
  return rewrite_all(merged);
}

}  // namespace tutti::compiler
