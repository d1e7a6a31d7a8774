#include "comm/subgroups.hpp"

#include <cstring>

#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "base/text.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

std::span<const int> members(const int* ranks, int count) {
  if (count < 1 || count > kMaxRanks)
    fail(TUTTI_INVALID_ARGUMENT, "the count is {}; a group has 1 to {} ranks", count, kMaxRanks);
  return {&require(ranks, "ranks"), static_cast<std::size_t>(count)};
}

std::string_view checked_name(const char* name) {
  const std::size_t length = strnlen(&require(name, "name"), TUTTI_MAX_GROUP_NAME + 1);
  if (length == 0 || length > TUTTI_MAX_GROUP_NAME)
    fail(TUTTI_INVALID_ARGUMENT, "the name is {}; it must have 1 to {} bytes",
         length == 0 ? "empty" : "too long", TUTTI_MAX_GROUP_NAME);
  return {name, length};
}

// Call it with the world's mutex held.
auto entry_of(tutti_comm& world, const char* name) {
  const auto entry = world.named_groups.find(checked_name(name));
  if (entry == world.named_groups.end() || !entry->second)
    fail(TUTTI_INVALID_ARGUMENT, "rank {} is in no group named '{}'; make it with tutti_named_group_create",
         world.state->rank, printable(name));
  return entry;
}

// It comes first, since the peers count on this rank once the communicator exists.
std::unique_ptr<tutti_comm> empty_handle() { return std::make_unique<tutti_comm>(nullptr); }

tutti_comm& add_named_group(tutti_comm& world, std::string_view name, std::span<const int> ranks,
                            const tutti_options* options) {
  std::unique_lock lock(world.mutex);
  const auto [entry, is_new] = world.named_groups.emplace(name, nullptr);
  if (!is_new)
    fail(TUTTI_INVALID_ARGUMENT, "a group named '{}' exists; destroy it first, or choose another name",
         printable(std::string(name)));
  lock.unlock();
  try {
    auto made = empty_handle();
    made->state = make_subset(*world.state, ranks, "name " + entry->first, options);
    made->is_named = true;
    lock.lock();
    entry->second = std::move(made);
    return *entry->second;
  } catch (...) {
    lock.lock();
    world.named_groups.erase(entry);
    throw;
  }
}

}  // namespace

tutti_status tutti_comm_split(tutti_comm* parent, tutti_comm** comm, int color, int key,
                              const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    Communicator& whole = *require_own(parent, "parent").state;
    whole.watchdog.share_shortage([&] {
      auto made = empty_handle();
      made->state = make_split(whole, color, key, options);
      if (made->state) handle = made.release();
    });
  });
}

tutti_status tutti_comm_subset(tutti_comm* parent, tutti_comm** comm, const int* ranks, int count, int tag,
                               const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    Communicator& whole = *require_own(parent, "parent").state;
    whole.watchdog.share_shortage([&] {
      handle = new tutti_comm(make_subset(whole, members(ranks, count), fmt::format("tag {}", tag), options));
    });
  });
}

tutti_status tutti_comm_translate_rank(tutti_comm* from, int rank, tutti_comm* to, int* translated) {
  return guard([&] {
    int& answer = require(translated, "translated");
    answer = translate_rank(*require(from, "from").state, rank, *require(to, "to").state);
  });
}

tutti_status tutti_named_group_create(tutti_comm* world, tutti_comm** group, const char* name,
                                      const int* ranks, int count, const tutti_options* options) {
  return guard([&] {
    if (group != nullptr) *group = nullptr;
    require_own(world, "world").state->watchdog.share_shortage([&] {
      tutti_comm& made = add_named_group(*world, checked_name(name), members(ranks, count), options);
      if (group != nullptr) *group = &made;
    });
  });
}

tutti_status tutti_named_group_find(tutti_comm* world, tutti_comm** group, const char* name) {
  return guard([&] {
    tutti_comm*& handle = result(group, "group");
    const std::lock_guard lock(require_own(world, "world").mutex);
    handle = name == nullptr ? world : entry_of(*world, name)->second.get();
  });
}

tutti_status tutti_named_group_destroy(tutti_comm* world, const char* name) {
  return guard([&] {
    if (require(world, "world").state->membership.inherited()) return;
    std::unique_lock lock(world->mutex);
    const auto entry = world->named_groups.extract(entry_of(*world, name));
    lock.unlock();
    dispose(std::move(entry.mapped()));
  });
}
