#include <hccl/hcom.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <utility>

#include "hccl/world.hpp"

using namespace tutti::compat;
using namespace tutti::compat::hccl;

namespace {

struct CurrentWorld {
  std::mutex mutex;
  std::shared_ptr<World> world;
  // By an init call.
  bool is_stated = false;
};

CurrentWorld& current_world() { return of_this_process<CurrentWorld>(); }

// Until something depends on it, it follows the communicator that a rank table has given.
std::shared_ptr<World> world() {
  CurrentWorld& current = current_world();
  const std::lock_guard lock(current.mutex);
  if (!current.world || (!current.is_stated && !current.world->is_in_use() && current.world->is_outdated()))
    current.world = World::implied();
  return current.world;
}

void state_world(std::shared_ptr<World> stated) {
  CurrentWorld& current = current_world();
  const std::lock_guard lock(current.mutex);
  if (current.is_stated || (current.world && current.world->is_in_use()))
    fail(Fault::misuse, "the world exists; call HcomDestroy first");
  current.world = std::move(stated);
  current.is_stated = true;
}

// The library reads tables from files, so the text becomes one that lives in memory.
void state_world_of_text(const char* json, uint32_t rank) {
  constexpr std::size_t kLongest = 16 << 20;
  const std::size_t length = strnlen(&require(json, "json"), kLongest + 1);
  if (length > kLongest) fail(Fault::bad_value, "the rank table is longer than 16 MiB");
  const int descriptor = memfd_create("rank table", MFD_CLOEXEC);
  const std::shared_ptr<void> owner(nullptr, [descriptor](void*) { close(descriptor); });
  if (descriptor < 0 || std::cmp_not_equal(write(descriptor, json, length), length))
    fail(Fault::system, "cannot keep the rank table: {}", std::strerror(errno));
  state_world(World::of_table(fmt::format("/proc/self/fd/{}", descriptor), rank, owner));
}

uint32_t rank_in_text(const char* text) {
  require(text, "rank");
  const char* const end = text + std::strlen(text);
  uint32_t rank = 0;
  const auto parsed = std::from_chars(text, end, rank);
  if (parsed.ec != std::errc() || parsed.ptr != end)
    fail(Fault::bad_value, "the rank is '{}'; it must be a decimal number", text);
  return rank;
}

std::string stated_name(const char* group) {
  const std::size_t length = strnlen(&require(group, "group"), TUTTI_MAX_GROUP_NAME + 1);
  if (length == 0 || length > TUTTI_MAX_GROUP_NAME)
    fail(Fault::bad_value, "the name is {}; it must have 1 to {} bytes", length == 0 ? "empty" : "too long",
         TUTTI_MAX_GROUP_NAME);
  return group;
}

std::string queried_name(const char* group) {
  return group == nullptr ? HCCL_WORLD_GROUP : stated_name(group);
}

uint32_t group_rank_of(uint32_t world_rank, const std::string& name) {
  const std::vector<int> members = world()->members(name);
  const auto found = std::ranges::find(members, static_cast<int>(world_rank));
  if (found == members.end()) fail(Fault::bad_value, "world rank {} is no member of '{}'", world_rank, name);
  return found - members.begin();
}

// Size and rank are also given for communicators that are no groups. Null if none has the name.
std::shared_ptr<Comm> other_comm(const std::string& name) {
  void* const handle = comm_named(name);
  return handle == nullptr ? nullptr : comms().find(handle);
}

template <class Value>
HcclResult check_fusion(const char* group, uint32_t count, const Value* values,
                        const char* function = __builtin_FUNCTION()) {
  const auto body = [&] {
    world()->members(stated_name(group));
    require(values, "the list");
    if (count == 0) fail(Fault::bad_value, "the list is empty");
  };
  return guard(body, function);
}

}  // namespace

HcclResult HcomInitByFile(const char* rank_table, const char* rank) {
  return guard([&] {
    state_world(World::of_table(std::filesystem::current_path() / &require(rank_table, "rank_table"),
                                rank_in_text(rank), nullptr));
  });
}

HcclResult HcomInitByRankTable(const char* json, u32 rank) {
  return guard([&] { state_world_of_text(json, rank); });
}

HcclResult HcomInitByString(const char* json, const char* rank, ...) {
  return guard([&] { state_world_of_text(json, rank_in_text(rank)); });
}

HcclResult HcomInitByMasterInfo(const char* /*address*/, const char* /*port*/, const char* /*device*/,
                                const char* /*ranks*/, const char* /*own_address*/, ...) {
  return guard([] {
    fail(Fault::unsupported, "Tutti does not offer this: use a rank table, or a launcher and TUTTI_MEETING");
  });
}

HcclResult HcomDestroy() {
  return guard([] {
    std::unique_lock lock(current_world().mutex);
    const auto ended = std::exchange(current_world().world, nullptr);
    current_world().is_stated = false;
    lock.unlock();
    if (ended) ended->remove_all();
  });
}

HcclResult HcomCreateGroup(const char* group, u32 count, u32* world_ranks) {
  return guard([&] {
    const std::string name = stated_name(group);
    const auto whole = world();
    whole->create(name, members_of(world_ranks, count, whole->ranks()));
  });
}

HcclResult HcomDestroyGroup(const char* group) {
  return guard([&] { world()->remove(stated_name(group)); });
}

HcclResult HcomGetRankSize(const char* group, u32* ranks) {
  return guard([&] {
    require(ranks, "ranks");
    const std::string name = queried_name(group);
    const auto comm = other_comm(name);
    *ranks = comm ? comm->ranks : world()->members(name).size();
  });
}

HcclResult HcomGetRankId(const char* group, u32* rank) {
  return guard([&] {
    require(rank, "rank");
    const std::string name = queried_name(group);
    const auto comm = other_comm(name);
    *rank = comm ? comm->number : group_rank_of(world()->rank(), name);
  });
}

HcclResult HcomGetLocalRankSize(const char* group, u32* ranks) {
  return guard([&] {
    require(ranks, "ranks");
    *ranks = world()->local_place(queried_name(group)).ranks;
  });
}

HcclResult HcomGetLocalRankId(const char* group, u32* rank) {
  return guard([&] {
    require(rank, "rank");
    *rank = world()->local_place(queried_name(group)).rank;
  });
}

HcclResult HcomGetWorldRankFromGroupRank(const char* group, u32 rank, u32* world_rank) {
  return guard([&] {
    require(world_rank, "world_rank");
    const std::string name = queried_name(group);
    const std::vector<int> members = world()->members(name);
    if (rank >= members.size())
      fail(Fault::bad_value, "'{}' has no rank {}; it must be 0 to {}", name, rank, members.size() - 1);
    *world_rank = members[rank];
  });
}

HcclResult HcomGetGroupRankFromWorldRank(u32 world_rank, const char* group, u32* rank) {
  return guard([&] {
    require(rank, "rank");
    *rank = group_rank_of(world_rank, queried_name(group));
  });
}

HcclResult HcomGetCommHandleByGroup(const char* group, HcclComm* comm) {
  return guard([&] {
    const std::string name = queried_name(group);
    require(comm, "comm") = comm_named(name);
    if (*comm == nullptr) *comm = world()->handle(name);
  });
}

HcclResult HcomSetGradFusionByIndex(const char* group, u32 count, const u32* indices) {
  return check_fusion(group, count, indices);
}
HcclResult HcomSetGradFusionBySize(const char* group, u32 count, const float* sizes) {
  return check_fusion(group, count, sizes);
}
