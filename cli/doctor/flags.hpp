#pragma once

#include "cli/common/flags.hpp"
#include "cli/doctor/doctor.hpp"

namespace tutti::cli {

inline Subcommand add_doctor(CLI::App& app) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App* command = app.add_subcommand("doctor", "Check this host and the settings, and run a self-test");
  command->add_flag("--launched", options->launched)->group("");
  command->footer("Example: tutti doctor");
  return {command, [options] { return doctor(*options); }};
}

}  // namespace tutti::cli
