#pragma once

#include <climits>

#include "cli/common/flags.hpp"
#include "cli/trace/trace.hpp"

namespace tutti::cli {

inline Subcommand add_trace(CLI::App& app) {
  const auto options = std::make_shared<TraceOptions>();
  CLI::App& command = add_command(
      app, "trace", "Find the straggler in a run that was recorded with TUTTI_TRACE",
      {.usages = {"FOLDER [OPTIONS]"},
       .details =
           {"It prints how long each rank waited for the others, and how long the others waited for it."},
       .examples = {"TUTTI_TRACE=calls tutti run -n 4 -- ./train && tutti trace calls -o run.json"}});
  OptionGroup(command, "Arguments")
      .option("folder", "FOLDER", options->folder, "The folder that TUTTI_TRACE named")
      ->required();
  OptionGroup(command, "What to show")
      .option("--run", "N", options->run,
              "Which of the folder's runs to show, counted from 1 (default: the latest)")
      ->check(between(0, INT_MAX));
  OptionGroup(command, kOutputGroup)
      .option("-o,--output", "FILE", options->chrome_file,
              "Also write a timeline for Perfetto or chrome://tracing");
  add_json_flag(command);
  return {&command, [options] { return trace(*options); }};
}

}  // namespace tutti::cli
