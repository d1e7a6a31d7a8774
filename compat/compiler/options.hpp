// The command line of nvcc or hipcc, sorted by the step of the host's compiler that each word is for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tutti::compiler {

using Words = std::vector<std::string>;

struct Input {
  // A file, or an option whose place among the files matters to the linker.
  std::string word;
  bool is_source = false;
  // What -x says: "gpu" for CUDA and HIP, or one of the host compiler's names.
  std::string language{};
};

struct Options {
  enum class Goal : std::uint8_t {
    program,
    archive,
    device_link,
    object,
    rewritten,
    preprocessed,
    help,
    version
  };

  Goal goal = Goal::program;
  std::string host_compiler = "c++";
  std::string output;
  std::string output_folder;
  // -c, -S or -fsyntax-only; or -E, -M or -MM.
  std::string step = "-c";
  bool is_verbose = false;
  bool runs = false;

  Words for_all;
  Words for_preprocessor;
  Words for_dependencies;
  Words library_folders;
  std::vector<Input> inputs;
  Words libraries;
};

Options parse_options(const Words& words);

}  // namespace tutti::compiler
