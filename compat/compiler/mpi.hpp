#pragma once

#include <optional>

#include "compiler/options.hpp"

namespace tutti::compiler {

// The folder of the mpi.h that belongs to the library which -lmpi would find.
std::optional<std::string> mpi_headers(const Options& options);

}  // namespace tutti::compiler
