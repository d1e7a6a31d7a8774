#pragma once

#include "soak/trial.hpp"
#include "support/job.hpp"

namespace tutti::test {

// Returns the exit status.
int run_native_rank(const Trial& trial, const Id& id);

}  // namespace tutti::test
