// `tutti doctor` checks this host and the settings.
#pragma once

#include "cli/common/exit_status.hpp"

namespace tutti::cli {

struct DoctorOptions {
  // Set in the ranks of its self-test.
  bool launched = false;
};

int doctor(const DoctorOptions& options);

}  // namespace tutti::cli
