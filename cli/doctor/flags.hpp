#pragma once

#include "cli/common/flags.hpp"
#include "cli/doctor/doctor.hpp"

namespace tutti::cli {

inline Subcommand add_doctor(CLI::App& app) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App& command = add_command(app, "doctor", "Check this host and the settings, and run a self-test",
                                  {.usages = {"[OPTIONS]"},
                                   .details = {"Run it with the variables that your job has. The exit status "
                                               "is 1 if something needs to change."},
                                   .examples = {"tutti doctor"}});
  command.add_flag("--launched", options->launched)->group("");
  add_json_flag(command);
  return {.parser = &command, .execute = [options] { return doctor(*options); }, .examines_variables = true};
}

}  // namespace tutti::cli
