// Brings the ranks of a communicator together. Whoever comes first makes the segment and offers it.
#pragma once

#include <memory>
#include <vector>

#include "base/settings.hpp"
#include "transport/membership.hpp"
#include "transport/secret.hpp"

namespace tutti::core {

// Returns once all `ranks` have joined.
std::unique_ptr<Membership> join(const Secret& secret, int rank, int ranks, const Settings& settings);

// Seats all ranks in this process.
std::vector<std::unique_ptr<Membership>> join_all(int ranks, const Settings& settings);

}  // namespace tutti::core
