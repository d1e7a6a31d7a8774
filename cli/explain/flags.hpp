#pragma once

#include <climits>

#include "cli/check/flags.hpp"
#include "cli/explain/explain.hpp"

namespace tutti::cli {

inline Subcommand add_explain(CLI::App& app) {
  const auto options = std::make_shared<ExplainOptions>();
  CLI::App& command =
      add_command(app, "explain", "Show which algorithm a call gets and why, and simulate the alternatives",
                  {.usages = {"SUBJECT [OPTIONS]"},
                   .details = {"It summarises each level of the plan, and shows one rank of each role. No "
                               "job is started, so the "
                               "topology may be far larger than this machine."},
                   .examples = {"tutti explain all_reduce --hosts 32x8 -s 16M --link hosts=rdma:5us:200Gb/s",
                                "tutti explain broadcast --hosts 4x8 --rank 9 --svg plan.svg"}});
  add_scenario(command, options->scenario)->required();
  const OptionGroup output(command, kOutputGroup);
  output.option("--rank", "RANK,...", options->ranks, "Show these ranks instead of one rank of each role")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(between(0, INT_MAX));
  output.flag("--full", options->full,
              "Shorten nothing: show every rank, every peer and every simulated plan");
  output.flag("--all", options->all,
              "Simulate every algorithm, which can take minutes. Above 128 ranks, only the cost model's "
              "shortlist is simulated otherwise");
  output.option("--svg", "FILE", options->svg_file, "Draw the timeline of the chosen plan");
  output.option("--trace", "FILE", options->trace_file,
                "Write that timeline for Perfetto or chrome://tracing");
  add_json_flag(command);
  return {.parser = &command, .execute = [options] { return explain(*options); }, .examines_variables = true};
}

}  // namespace tutti::cli
