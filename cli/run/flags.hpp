#pragma once

#include "cli/common/flags.hpp"
#include "cli/run/run.hpp"
#include "cli/run/self_launcher.hpp"

namespace tutti::cli {

inline void add_shape(CLI::App& command, JobShape& shape, const char* ranks_help) {
  command
      .add_option_function<int>(
          "-n,--ranks", [&shape](int ranks) { shape.ranks = ranks; }, ranks_help)
      ->check(CLI::Range(1, core::kMaxRanks));
  CLI::Option* hosts = command
                           .add_option("--hosts", shape.hosts,
                                       "The ranks of each host, as in 3+1, 4x2 or 2x2/2x2 (two pods); this "
                                       "machine poses as all of them")
                           ->type_name("LAYOUT");
  CLI::Option* index = command
                           .add_option_function<int>(
                               "--host-index", [&shape](int host) { shape.host_index = host; },
                               "Start only the ranks of this host, counted from 0")
                           ->check(CLI::Range(0, core::kMaxRanks - 1))
                           ->needs(hosts);
  index->needs(command.add_option("--meet", shape.meeting, "The first host's address and a free port")
                   ->type_name("HOST:PORT")
                   ->needs(index));
  command
      .add_option_function<std::string>(
          "--bind", [&shape](const std::string& how) { shape.bind = how != "none"; },
          "Give each rank its share of the cores, or not (default: cores)")
      ->check(CLI::IsMember({"cores", "none"}));
}

inline void add_measuring_job(CLI::App& command, MeasuringJob& job, const CommandLine& line) {
  add_shape(command, job.shape, "Ranks to start (default: join the launcher's job, or else 2)");
  command.add_flag("--launched", job.launched)->group("");
  job.arguments = line.from(2);
}

inline Subcommand add_run(CLI::App& app, CommandLine& line) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command = app.add_subcommand("run", "Start the ranks of a job on this host");
  add_shape(*command, options->shape, "How many ranks");
  command->add_flag("--tag-output", options->tag_output, "Begin each line of output with its rank");
  command->add_flag("--keep-going", options->keep_going, "Let the other ranks run on when one fails");
  command->add_flag("--compat", options->compat, "Let the program find Tutti's NCCL, RCCL and HCCL");
  command->add_option("program", "The program, followed by its arguments")->required();
  command->footer("Example: tutti run -n 8 -- ./train --epochs 3");
  options->command = line.take_program(*command);
  return {command, [options] { return run(*options); }};
}

}  // namespace tutti::cli
