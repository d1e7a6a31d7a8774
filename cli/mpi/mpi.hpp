// `tutti mpi`: becomes an MPI program, with the library preloaded that takes over its collectives.
#pragma once

#include <string>
#include <vector>

namespace tutti::cli {

struct MpiOptions {
  std::vector<std::string> command;
  bool summary = false;
  bool summary_as_json = false;
  bool prints_library = false;
};

int run_mpi(const MpiOptions& options);

}  // namespace tutti::cli
