#pragma once

#include "cli/common/flags.hpp"
#include "cli/status/status.hpp"

namespace tutti::cli {

inline Subcommand add_status(CLI::App& app) {
  const auto options = std::make_shared<StatusOptions>();
  CLI::App* command =
      app.add_subcommand("status", "Show this user's live jobs on this host, and who holds up whom");
  command->add_option("--pid", options->pid, "Only the communicators of this process")
      ->check(CLI::PositiveNumber);
  command->add_option("--calls", options->calls, "List this many of each rank's last calls")
      ->check(CLI::Range(0, 1024));
  command->footer("Example: tutti status --calls 5");
  return {command, [options] { return status(*options); }};
}

}  // namespace tutti::cli
