// All that nvcc and hipcc differ in.
#pragma once

#include <filesystem>

#include "compiler/options.hpp"

namespace tutti::compiler {

struct Vendor {
  // Build systems parse both. The second is for -v.
  std::string version;
  std::string settings;
  Words definitions;
  // For sources that may hold device code, and for finding what a GPU's compiler would see of them.
  Words device_definitions;
  std::string gpu_definition;
  std::string runtime_header;
  std::string runtime_library;
  // Whether C++ sources may hold device code too.
  bool takes_all_sources;
};

Vendor vendor_of(const std::filesystem::path& program, const std::filesystem::path& root,
                 const Options& options);

}  // namespace tutti::compiler
