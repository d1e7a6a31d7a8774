// Carrying on after a failure: without the ranks at fault, and later with new ones.
#pragma once

#include "comm/communicator.hpp"

namespace tutti::core {

// Those that are known to have left for good or to have caused a timeout, ascending.
std::vector<int> failed_ranks(const Communicator& comm);

// Only the other ranks call it, with equal lists. The parent may have failed.
std::shared_ptr<Communicator> shrink(Communicator& parent, std::span<const int> excluded,
                                     const tutti_options* options);

// All ranks call it, and at least one has the id with which the newcomers join.
std::shared_ptr<Communicator> grow(Communicator& parent, const tutti_id* id, int ranks,
                                   const tutti_options* options);

}  // namespace tutti::core
