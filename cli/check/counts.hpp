#pragma once

#include "cli/check/check.hpp"
#include "plan/call_sizes.hpp"

namespace tutti::cli {

// From --size, --count, --counts, or --sends and --receives. Throws Refuted if those two do not pair up.
core::CallSizes sizes_of(const ScenarioOptions& options, const core::Meaning& meaning, int ranks,
                         std::size_t element, bool is_batch);

}  // namespace tutti::cli
