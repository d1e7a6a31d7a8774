#include "comm/subgroups.hpp"

#include "api/boundary.hpp"
#include "api/handles.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

// Call it with the table's mutex held.
std::unique_ptr<tutti_comm>& joined_group(tutti_comm& world, const char* name) {
  auto* const group = world.named.find(name);
  if (group == nullptr || !group->attachment)
    refuse_unknown_group(name, world.state->rank, "tutti_named_group_create");
  return group->attachment;
}

// It comes first, since the peers count on this rank once the communicator exists.
std::unique_ptr<tutti_comm> empty_handle() { return std::make_unique<tutti_comm>(nullptr); }

tutti_comm& add_named_group(tutti_comm& world, const char* name, const int* ranks, int count,
                            const tutti_options* options) {
  std::unique_lock lock(world.named.mutex);
  auto& group = world.named.declare(name, ranks, count, world.state->rank, world.state->topology.ranks());
  lock.unlock();
  try {
    auto made = empty_handle();
    made->state = make_subset(*world.state, group.members, fmt::format("name {}", name), options);
    made->is_named = true;
    lock.lock();
    group.attachment = std::move(made);
    return *group.attachment;
  } catch (...) {
    lock.lock();
    world.named.groups.erase(world.named.groups.find(name));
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
      handle = new tutti_comm(
          make_subset(whole, checked_members(ranks, count), fmt::format("tag {}", tag), options));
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
      tutti_comm& made = add_named_group(*world, name, ranks, count, options);
      if (group != nullptr) *group = &made;
    });
  });
}

tutti_status tutti_named_group_find(tutti_comm* world, tutti_comm** group, const char* name) {
  return guard([&] {
    tutti_comm*& handle = result(group, "group");
    const std::lock_guard lock(require_own(world, "world").named.mutex);
    handle = name == nullptr ? world : joined_group(*world, name).get();
  });
}

tutti_status tutti_named_group_destroy(tutti_comm* world, const char* name) {
  return guard([&] {
    if (require(world, "world").state->membership.inherited()) return;
    std::unique_lock lock(world->named.mutex);
    auto group = std::move(joined_group(*world, name));
    world->named.groups.erase(world->named.groups.find(name));
    lock.unlock();
    dispose(std::move(group));
  });
}
