#pragma once

#include "cli/tune/tune.hpp"

namespace tutti::cli {

// Measures the algorithms in this job, and writes a tuning table.
int make_table(const TuneOptions& options);

}  // namespace tutti::cli
