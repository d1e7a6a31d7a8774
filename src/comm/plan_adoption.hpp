#pragma once

#include "comm/communicator.hpp"

namespace tutti::core {

// Collective. Either all ranks take the same plan, or none does. Null drops all that they have taken.
void adopt_plan(Communicator& comm, std::shared_ptr<const ProvedPlan> plan);

}  // namespace tutti::core
