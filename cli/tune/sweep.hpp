#pragma once

#include "cli/tune/tune.hpp"

namespace tutti::cli {

// Runs a command under each setting in turn, and ranks those that leave its output as it was.
int sweep_settings(const SweepOptions& options);

}  // namespace tutti::cli
