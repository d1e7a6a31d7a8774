#pragma once

#include "cli/check/check.hpp"

namespace tutti::cli {

// Proves the built-in plans of every collective, on the topologies that the options name or on a default
// range.
int prove_everything(const CheckOptions& options);

}  // namespace tutti::cli
