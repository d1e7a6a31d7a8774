#pragma once

#include "cli/check/flags.hpp"
#include "cli/explain/explain.hpp"

namespace tutti::cli {

inline Subcommand add_explain(CLI::App& app) {
  const auto options = std::make_shared<ExplainOptions>();
  CLI::App* command =
      app.add_subcommand("explain", "Say which algorithm a call gets and why, and simulate the candidates");
  add_scenario(*command, options->scenario)->required();
  command->add_flag("--all", options->all, "Simulate every family, even above 128 ranks");
  command->add_option("--svg", options->svg_file, "Draw the chosen plan's timeline")->type_name("FILE");
  command->add_option("--trace", options->trace_file, "Write it as a Chrome trace")->type_name("FILE");
  command->add_flag("--json", options->json, "Print JSON");
  command->footer(
      "Example: tutti explain all_reduce --hosts 4x8 -s 16M --link hosts=rdma:5us:200Gb/s --svg plan.svg");
  return {command, [options] { return explain(*options); }};
}

}  // namespace tutti::cli
