#pragma once

#include <climits>

#include "cli/common/flags.hpp"
#include "cli/status/status.hpp"

namespace tutti::cli {

inline Subcommand add_status(CLI::App& app) {
  const auto options = std::make_shared<StatusOptions>();
  CLI::App& command =
      add_command(app, "status", "Show your running jobs on this host, and which rank waits for which",
                  {.usages = {"[OPTIONS]"}, .examples = {"tutti status --calls 5"}});
  const OptionGroup selection(command, "What to show");
  selection.option("--pid", "PID", options->pid, "Show only the communicators of this process")
      ->check(between(1, INT_MAX));
  selection.number("--calls", options->calls, 0, 1024, "List this many of each rank's latest calls");
  add_json_flag(command);
  return {&command, [options] { return status(*options); }};
}

}  // namespace tutti::cli
