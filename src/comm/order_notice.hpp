// The one notice that a job gets when a variable has given up the fixed order of its sums.
#pragma once

#include "comm/communicator.hpp"

namespace tutti::core {

void watch_order_of_sums(Communicator& comm);

}  // namespace tutti::core
