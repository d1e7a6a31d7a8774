// nvcc and hipcc. They are one program, which goes by its file's name.
#include <fmt/core.h>

#include <cstdlib>
#include <iterator>
#include <sstream>

#include "compiler/build.hpp"
#include "compiler/process.hpp"

using namespace tutti::compiler;

namespace {

Words words_in(const char* variable) {
  const char* const value = std::getenv(variable);
  std::istringstream text(value == nullptr ? "" : value);
  return {std::istream_iterator<std::string>(text), {}};
}

void compile(const std::filesystem::path& program, const Words& arguments) {
  const std::string name = program.filename();
  Words words = words_in(name == "nvcc" ? "NVCC_PREPEND_FLAGS" : "");
  words.insert(words.end(), arguments.begin(), arguments.end());
  for (std::string& word : words_in(name == "nvcc" ? "NVCC_APPEND_FLAGS" : "HIPCC_COMPILE_FLAGS_APPEND"))
    words.push_back(std::move(word));
  const Options options = parse_options(words);

  // CMake wants a compiler for HIP that is named clang++, and that one must stay off the PATH.
  std::filesystem::path root = program.parent_path().parent_path();
  if (root.filename() == "llvm") root = root.parent_path();
  const Vendor vendor = vendor_of(program, root, options);
  if (options.is_verbose) fmt::print(stderr, "{}", vendor.settings);
  if (options.goal == Options::Goal::version)
    fmt::print("{}", vendor.version);
  else if (options.goal == Options::Goal::help)
    fmt::print(
        "Tutti's stand-in for {0}, which compiles kernels for the CPU. It takes {0}'s options and the host\n"
        "compiler's, and drops those that concern only a GPU.\nExample: {0} program.cu -o program\n",
        name);
  else if (!options.is_verbose || !options.inputs.empty())
    build(options, vendor, root);
}

}  // namespace

int main(int count, char** arguments) {
  try {
    compile(std::filesystem::read_symlink("/proc/self/exe"), {arguments + 1, arguments + count});
    return 0;
  } catch (const ToolFailure& failure) {
    return failure.status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: error: %s\n", program_invocation_short_name, error.what());
    return 1;
  }
}
