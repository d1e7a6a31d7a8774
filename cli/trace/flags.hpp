#pragma once

#include "cli/common/flags.hpp"
#include "cli/trace/trace.hpp"

namespace tutti::cli {

inline Subcommand add_trace(CLI::App& app) {
  const auto options = std::make_shared<TraceOptions>();
  CLI::App* command = app.add_subcommand("trace", "Show who waited for whom in a run with TUTTI_TRACE");
  command->add_option("folder", options->folder, "The folder that TUTTI_TRACE named")->required();
  command->add_option("-o,--output", options->chrome_file, "Also write a Chrome trace")->type_name("FILE");
  command
      ->add_option("--run", options->run, "Which of the folder's runs to show, from 1 (default: the latest)")
      ->type_name("N");
  command->footer("Example: TUTTI_TRACE=calls tutti run -n 4 -- ./train && tutti trace calls -o run.json");
  return {command, [options] { return trace(*options); }};
}

}  // namespace tutti::cli
