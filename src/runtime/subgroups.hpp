// Communicators that are made from some ranks of another.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "runtime/communicator.hpp"

namespace tutti::core {

// The members alone call it, with equal lists and labels. A rank's position in the list is its new rank.
std::shared_ptr<Communicator> make_subset(Communicator& parent, std::span<const int> ranks,
                                          std::string_view label, const tutti_options* options);

// All ranks call it. Null for TUTTI_NO_COLOR.
std::shared_ptr<Communicator> make_split(Communicator& parent, int color, int key,
                                         const tutti_options* options);

// TUTTI_NO_RANK if that rank of `from` is not in `to`.
int translate_rank(const Communicator& from, int rank, const Communicator& to);

}  // namespace tutti::core
