// The table of named groups, which a communicator and a tutti_group_table each have.
#pragma once

#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "api/boundary.hpp"
#include "base/text.hpp"
#include "comm/communicator.hpp"
#include "comm/rank_list.hpp"

namespace tutti::api {

inline std::span<const int> checked_members(const int* ranks, int count) {
  if (count < 1 || count > core::kMaxRanks)
    core::fail(TUTTI_INVALID_ARGUMENT, "the count is {}; a group has 1 to {} ranks", count, core::kMaxRanks);
  return {&require(ranks, "ranks"), static_cast<std::size_t>(count)};
}

inline std::string_view checked_group_name(const char* name) {
  const std::size_t length = strnlen(&require(name, "name"), TUTTI_MAX_GROUP_NAME + 1);
  if (length == 0 || length > TUTTI_MAX_GROUP_NAME)
    core::fail(TUTTI_INVALID_ARGUMENT, "the name is {}; it must have 1 to {} bytes",
               length == 0 ? "empty" : "too long", TUTTI_MAX_GROUP_NAME);
  return {name, length};
}

// A group is declared locally, and gets its attachment when its members have joined. Hold `mutex` for every
// use.
template <class Attachment>
struct GroupTable {
  struct Group {
    std::vector<int> members;
    std::uint64_t identity = 0;
    Attachment attachment{};
  };

  // This is rank `own` of `size`.
  Group& declare(const char* name, const int* ranks, int count, int own, int size) {
    const std::string_view key = checked_group_name(name);
    const std::span<const int> members = checked_members(ranks, count);
    if (groups.contains(key))
      core::fail(TUTTI_INVALID_ARGUMENT,
                 "a group named '{}' exists; destroy it first, or choose another name",
                 core::printable(name));
    core::position_in(members, own, size);
    return groups.emplace(key, Group{{members.begin(), members.end()}}).first->second;
  }

  // Null if there is none.
  Group* find(const char* name) {
    const auto entry = groups.find(checked_group_name(name));
    return entry == groups.end() ? nullptr : &entry->second;
  }

  std::mutex mutex;
  std::map<std::string, Group, std::less<>> groups;
};

[[noreturn]] inline void refuse_unknown_group(const char* name, int rank, const char* maker) {
  throw core::Error(
      TUTTI_CAUSE_UNKNOWN_GROUP,
      fmt::format("rank {} is in no group named '{}'; make it with {}", rank, core::printable(name), maker));
}

}  // namespace tutti::api
