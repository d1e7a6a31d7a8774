// One stream's thread runs a whole group, which is quickest for short calls. This finds the exceptions:
// - Long calls for several devices run on a thread each.
// - A program may run a routine that exchanges messages in several groups within a group of its own. If one
//   of those sends what an earlier one receives, a GPU's result is a matter of luck. Here they run in order.
#pragma once

#include "collective/group.hpp"

namespace tutti::compat {

// Each part is of one rank, whose parts must run in their order. Empty if the group stays whole.
std::vector<std::vector<Call>> parts_of(const std::vector<Call>& calls);

}  // namespace tutti::compat
