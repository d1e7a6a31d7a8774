#pragma once

#include <optional>

#include "check/checker.hpp"

namespace tutti::core {

// Peers must not be able to tell which of its two plans a rank runs. The two may differ only in their use of
// private memory, and in that the in-place one awaits its sends sooner. Then every mixture orders the steps
// of different ranks alike, and none can deadlock unless all ranks working in place would.
std::optional<Refutation> refute_variant(const Plan& separate, const Plan& in_place, int rank);

}  // namespace tutti::core
