#pragma once

#include "cli/common/flags.hpp"
#include "cli/mpi/mpi.hpp"

namespace tutti::cli {

inline Subcommand add_mpi(CLI::App& app, CommandLine& line) {
  const auto options = std::make_shared<MpiOptions>();
  CLI::App* command = app.add_subcommand("mpi", "Run a rank of an MPI program with its collectives on Tutti");
  command->add_flag("--summary", options->summary,
                    "Say at exit which calls were taken, and why others were not");
  CLI::Option* library = command->add_flag("--library", options->prints_library,
                                           "Print the path for LD_PRELOAD, and run nothing");
  command->add_option("program", "The program, followed by its arguments")->excludes(library);
  command->footer("Example: mpirun -n 4 tutti mpi -- ./solver input.dat");
  options->command = line.take_program(*command);
  return {command, [options] { return run_mpi(*options); }};
}

}  // namespace tutti::cli
