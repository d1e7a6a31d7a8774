#pragma once

#include "cli/common/flags.hpp"
#include "cli/mpi/mpi.hpp"

namespace tutti::cli {

inline Subcommand add_mpi(CLI::App& app, CommandLine& line) {
  const auto options = std::make_shared<MpiOptions>();
  CLI::App& command = add_command(
      app, "mpi", "Run an MPI program with its collectives on Tutti",
      {.usages = {"[OPTIONS] -- PROGRAM [ARG...]", "--library"},
       .details =
           {"Put it between mpirun and the program. It preloads a library, so the program is not rebuilt."},
       .examples = {"mpirun -n 2 tutti mpi -- ./solver input.dat"}});
  CLI::Option* program = OptionGroup(command, "Arguments")
                             .option("program", "PROGRAM", "The MPI program, followed by its arguments");
  const OptionGroup output(command, kOutputGroup);
  output.flag(
      "--summary", options->summary,
      "At MPI_Finalize, print to standard error which calls ran on Tutti, and why the others did not");
  CLI::Option* json =
      output.flag("--json", options->summary_as_json, "Print that summary as one line of JSON");
  output
      .flag("--library", options->prints_library, "Print the library's path for LD_PRELOAD, and run nothing")
      ->excludes(program)
      ->excludes(json);
  options->command = line.take_program(command);
  return {.parser = &command, .execute = [options] { return run_mpi(*options); }, .runs_program = true};
}

}  // namespace tutti::cli
