#pragma once

#include "cli/common/flags.hpp"
#include "cli/run/run.hpp"
#include "cli/run/self_launcher.hpp"

namespace tutti::cli {

inline void add_shape(CLI::App& command, JobShape& shape, const char* ranks_help) {
  const OptionGroup group(command, "Ranks and hosts");
  group.option("-n,--ranks", "N", shape.ranks, ranks_help)->check(between(1, core::kMaxRanks));
  CLI::Option* hosts = group.option("--hosts", "LAYOUT", shape.hosts,
                                    "The number of ranks on each host: 3+1 is two hosts, 4x2 is four hosts "
                                    "of two ranks, and 2x2/2x2 is two pods. "
                                    "Without --host-index, this machine poses as all of them");
  CLI::Option* index = group
                           .option("--host-index", "N", shape.host_index,
                                   "Start only the ranks of this host of --hosts, counted from 0. Run the "
                                   "command on each host, with --meet")
                           ->check(between(0, core::kMaxRanks - 1))
                           ->needs(hosts);
  index->needs(
      group
          .option("--meet", "HOST:PORT", shape.meeting,
                  "The rendezvous of a job on several hosts: the first host's address and a free port")
          ->needs(index));
  group
      .option("--bind", "cores|none", "Bind each rank to its share of the cores, or leave the ranks unbound")
      ->default_str("cores")
      ->check(one_of({"cores", "none"}))
      ->each([&shape](const std::string& how) { shape.bind = how != "none"; });
}

inline void add_measuring_job(CLI::App& command, MeasuringJob& job, const CommandLine& line) {
  add_shape(command, job.shape, "The number of ranks to start (default: join the launcher's job, or else 2)");
  command.add_flag("--launched", job.launched)->group("");
  command.add_flag("--no-progress")->group("");
  job.arguments = line.from(2);
}

inline Subcommand add_run(CLI::App& app, CommandLine& line) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& command = add_command(
      app, "run", "Start the ranks of a job on this host",
      {.usages = {"-n N [OPTIONS] -- PROGRAM [ARG...]", "--hosts LAYOUT [OPTIONS] -- PROGRAM [ARG...]"},
       .details = {"Each rank is a copy of PROGRAM, with RANK, WORLD_SIZE and the other usual variables set. "
                   "If a rank "
                   "fails, the other ranks are ended too."},
       .examples = {"tutti run -n 8 -- ./train --epochs 3"}});
  OptionGroup(command, "Arguments")
      .option("program", "PROGRAM", "The program to run, followed by its arguments")
      ->required();
  add_shape(command, options->shape, "The number of ranks to start");
  const OptionGroup job(command, "Job");
  job.flag("--tag-output", options->tag_output, "Begin each line of output with the rank that printed it");
  job.flag("--keep-going", options->keep_going, "Let the other ranks continue when one fails");
  const OptionGroup libraries(command, "Replacing other libraries");
  libraries.flag("--compat", options->compat, "Let the program load Tutti in place of NCCL, RCCL and HCCL");
  libraries.flag("--replace-gloo", options->replace_gloo, "Run PyTorch's \"gloo\" process groups on Tutti");
  options->command = line.take_program(command);
  return {.parser = &command, .execute = [options] { return run(*options); }, .runs_program = true};
}

}  // namespace tutti::cli
