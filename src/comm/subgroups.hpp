// Communicators that are made from some ranks of another.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "comm/communicator.hpp"

namespace tutti::core {

// Throws if this rank of the parent will never join.
using InspectLateRank = std::function<void(int rank, int new_rank)>;
// It will, as long as it is in the parent and the parent has not failed.
InspectLateRank while_healthy(Communicator& parent);

// Makes a communicator in which ranks[i] of the parent becomes rank i, and watches those who are late.
std::shared_ptr<Communicator> join_from(Communicator& parent, std::span<const int> ranks,
                                        JoinRequest join_request, const Settings& settings,
                                        const InspectLateRank& inspect);

Settings settings_of_child(const Communicator& parent, const tutti_options* options);

// Makes no call on the parent, and so works whatever state that is in.
std::shared_ptr<Communicator> gather_members(Communicator& parent, std::span<const int> ranks,
                                             std::string_view label, const Settings& settings,
                                             const InspectLateRank& inspect);

// The members alone call it, with equal lists and labels. A rank's position in the list is its new rank.
std::shared_ptr<Communicator> make_subset(Communicator& parent, std::span<const int> ranks,
                                          std::string_view label, const tutti_options* options);

// All ranks call it. Null for TUTTI_NO_COLOR.
std::shared_ptr<Communicator> make_split(Communicator& parent, int color, int key,
                                         const tutti_options* options);

// TUTTI_NO_RANK if that rank of `from` is not in `to`.
int translate_rank(const Communicator& from, int rank, const Communicator& to);

}  // namespace tutti::core
