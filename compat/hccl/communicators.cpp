#include <fmt/ranges.h>
#include <hccl/hcom.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "hccl/common.hpp"

namespace tutti::compat::hccl {
namespace {

// A rank that makes a sub-communicator and at once destroys it gives the other members this long to join it.
constexpr std::chrono::seconds kTimeForMembers{1};

struct StateCallbacks {
  ForkSafeMutex mutex;
  std::map<std::string, std::pair<HcclCommStateCallback, void*>> by_name;
};

StateCallbacks& state_callbacks() {
  static auto* const all = new StateCallbacks;
  return *all;
}

void announce(HcclComm comm, HcclCommStatePhase phase) {
  std::unique_lock lock(state_callbacks().mutex);
  const auto callbacks = state_callbacks().by_name;
  lock.unlock();
  for (const auto& [name, callback] : callbacks)
    if (const HcclResult result = callback.first(comm, phase, callback.second); result != HCCL_SUCCESS)
      warn(fmt::format("the state callback '{}' returned {}", name, static_cast<int>(result)));
}

std::shared_ptr<Comm> new_comm(uint32_t rank, uint32_t ranks, Config config) {
  if (ranks > TUTTI_MAX_RANKS || rank >= ranks)
    fail(Fault::bad_value, "rank {} of {} does not exist; there may be 1 to {} ranks", rank, ranks,
         TUTTI_MAX_RANKS);
  return std::make_shared<Comm>(std::make_shared<Rank>(current_device(Vendor::acl)), rank, ranks,
                                std::move(config));
}

HcclComm existing_comm(const char* name) {
  void* const comm = comm_named(&require(name, "name"));
  if (comm == nullptr) fail(Fault::not_found, "this process has no communicator named '{}'", name);
  return comm;
}

// The handle exists at once, so that another thread can destroy it and end the wait.
void start_and_wait(HcclComm& handle, const std::shared_ptr<Comm>& comm, Rank::Make make) {
  void* const made = handle = start(comm, std::move(make));
  await_joining(comm->rank, [made] { comms().forget(made); });
}

void init_from_root(uint32_t ranks, const HcclRootInfo* root, uint32_t rank, const HcclCommConfig* given,
                    HcclComm* result) {
  require(result, "comm") = nullptr;
  tutti_id id;
  std::memcpy(&id, require(root, "root").internal, sizeof id);
  // Equal on all ranks, and too short to give the secret away.
  const auto mark = static_cast<std::uint32_t>(std::hash<std::string_view>()({root->internal, sizeof id}));
  const auto comm = new_comm(rank, ranks, read_config(given, fmt::format("hccl_comm_{:08x}", mark)));
  start_and_wait(*result, comm,
                 [id, number = comm->number, size = comm->ranks, config = comm->config](tutti_comm** made) {
                   return config.with_options([&](const tutti_options* options) {
                     return tutti_comm_create(made, &id, number, size, options);
                   });
                 });
}

void init_from_table(const char* file, uint32_t rank, const HcclCommConfig* given, HcclComm* result) {
  require(result, "comm") = nullptr;
  const tutti_job job = job_of_table(&require(file, "rank_table"), rank);
  const auto comm = new_comm(rank, job.ranks, read_config(given, HCCL_WORLD_GROUP));
  comm->job = std::make_shared<tutti_job>(job);
  start_and_wait(*result, comm, by_rank_table(file, job.rank, comm->config));
}

}  // namespace

std::uint64_t Generations::identity_of_next(std::string_view name, const std::vector<int>& members) {
  const std::string key = fmt::format("{} {}", fmt::join(members, ","), name);
  return std::hash<std::string>()(fmt::format("{} {}", counts_[key]++, key));
}

Registry<Comm>& comms() {
  static auto* const registry = new Registry<Comm>("communicator");
  return *registry;
}

HcclComm comm_named(std::string_view name) {
  const int device = chosen_device(Vendor::acl).value_or(Device{}).physical;
  void* const own = comms().find_if(
      [&](const Comm& comm) { return comm.config.name == name && comm.rank->device().physical == device; });
  return own != nullptr ? own : comms().find_if([&](const Comm& comm) { return comm.config.name == name; });
}

HcclComm start(const std::shared_ptr<Comm>& comm, Rank::Make make) {
  const auto is_the_same = [&](const Comm& other) {
    return other.config.name == comm->config.name && other.number == comm->number &&
           other.rank->device().physical == comm->rank->device().physical;
  };
  if (comms().find_if(is_the_same) != nullptr)
    fail(Fault::misuse,
         "rank {} of '{}' exists on this device; destroy it first, or set another hcclCommName", comm->number,
         comm->config.name);
  comm->rank->join(*comm->rank, std::move(make));
  return comms().add(comm);
}

std::vector<int> members_of(const uint32_t* members, uint32_t count, int limit) {
  require(members, "the list of ranks");
  if (count == 0 || std::cmp_greater(count, limit))
    fail(Fault::bad_value, "the list has {} ranks; it must have 1 to {}", count, limit);
  std::vector<int> list;
  for (const uint32_t member : std::span(members, count)) {
    if (std::cmp_greater_equal(member, limit))
      fail(Fault::bad_value, "rank {} does not exist; it must be 0 to {}", member, limit - 1);
    if (std::ranges::count(list, member) != 0)
      fail(Fault::bad_value, "rank {} is listed twice; list each member once", member);
    list.push_back(static_cast<int>(member));
  }
  return list;
}

tutti_job job_of_table(const char* file, uint32_t rank) {
  tutti_job job{};
  job.size = sizeof job;
  require_ok(tutti_job_from_rank_table(&job, file, static_cast<int>(rank)));
  return job;
}

Rank::Make by_rank_table(std::string file, int rank, Config config) {
  return [file = std::move(file), rank, config = std::move(config)](tutti_comm** made) {
    return config.with_options([&](const tutti_options* options) {
      return tutti_comm_from_rank_table(made, file.c_str(), rank, options);
    });
  };
}

Rank::Make as_subset(std::shared_ptr<Rank> parent, std::vector<int> members, std::uint64_t identity,
                     Config config) {
  // The program may destroy the parent as soon as it has the child's handle.
  const auto known = parent->has_joined_within({}) ? parent->comm() : nullptr;
  return [known, parent = std::move(parent), members = std::move(members), identity,
          config = std::move(config)](tutti_comm** made) {
    const auto whole = known ? known : parent->comm();
    return config.with_options([&](const tutti_options* options) {
      return tutti_comm_subset(whole->get(), made, members.data(), static_cast<int>(members.size()),
                               static_cast<int>(identity), options);
    });
  };
}

void destroy(HcclComm handle) {
  const auto comm = comms().find(handle);
  announce(handle, HCCL_COMM_STATE_PHASE_DESTROY_PRE);
  const std::shared_ptr<Rank> rank = comm->rank;
  const bool has_joined = rank->has_joined_within(kTimeForMembers);
  // Other members may still need this one to arrive.
  const bool lingers = !has_joined && comm->is_sub_communicator;
  if (!lingers) has_joined ? rank->flush() : rank->abort();
  comms().forget(handle);
  announce(handle, HCCL_COMM_STATE_PHASE_DESTROY_POST);
  lingers ? static_cast<void>(rank->start([rank] { rank->close(); })) : rank->close();
}

}  // namespace tutti::compat::hccl

using namespace tutti::compat;
using namespace tutti::compat::hccl;

HcclResult HcclGetRootInfo(HcclRootInfo* root) {
  return guard([&] {
    require(root, "root") = {};
    const tutti_id id = tutti::create_id();
    std::memcpy(root->internal, &id, sizeof id);
  });
}

HcclResult HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo* root, uint32_t rank, HcclComm* comm) {
  return guard_deferred([&] { init_from_root(ranks, root, rank, nullptr, comm); });
}

HcclResult HcclCommInitRootInfoConfig(uint32_t ranks, const HcclRootInfo* root, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm) {
  return guard_deferred([&] { init_from_root(ranks, root, rank, &require(config, "config"), comm); });
}

HcclResult HcclCommInitClusterInfo(const char* rank_table, uint32_t rank, HcclComm* comm) {
  return guard_deferred([&] { init_from_table(rank_table, rank, nullptr, comm); });
}

HcclResult HcclCommInitClusterInfoConfig(const char* rank_table, uint32_t rank, HcclCommConfig* config,
                                         HcclComm* comm) {
  return guard_deferred([&] { init_from_table(rank_table, rank, &require(config, "config"), comm); });
}

HcclResult HcclCommInitAll(uint32_t ranks, int32_t* devices, HcclComm* results) {
  static std::atomic<int> made{0};
  return guard([&] {
    require(results, "comms");
    if (ranks == 0) fail(Fault::bad_value, "there are no devices; list at least one");
    const Config config = read_config(nullptr, fmt::format("hccl_all_{}", made++));
    std::vector<std::shared_ptr<Rank>> all;
    config.with_options([&](const tutti_options* options) {
      all = Rank::create_all(Vendor::acl, static_cast<int>(ranks), &require(devices, "devices"), options);
      return TUTTI_OK;
    });
    for (uint32_t rank = 0; rank < ranks; ++rank)
      results[rank] = comms().add(std::make_shared<Comm>(all[rank], rank, ranks, config));
  });
}

HcclResult HcclCreateSubCommConfig(HcclComm* parent, uint32_t ranks, uint32_t* members, uint64_t id,
                                   uint32_t rank, HcclCommConfig* config, HcclComm* child) {
  constexpr uint64_t kNoMember = 0xffffffff;
  if (members == nullptr && id == kNoMember) return HCCL_SUCCESS;
  return guard([&] {
    if (members == nullptr || id == kNoMember)
      fail(Fault::bad_value,
           "a rank that is no member passes both NULL and the id 0xffffffff, and a member neither");
    require(child, "child") = nullptr;
    const auto whole = comms().find(require(parent, "parent"));
    if (whole->is_sub_communicator)
      fail(Fault::misuse, "a sub-communicator cannot be split; split its parent");
    const std::vector<int> list = members_of(members, ranks, whole->ranks);
    if (rank >= ranks || list[rank] != whole->number)
      fail(Fault::bad_value, "entry {} of the list is not this rank, which is {}; pass its position", rank,
           whole->number);

    const Config settings =
        read_config(&require(config, "config"), fmt::format("{}_sub_{}", whole->config.name, id));
    const auto comm =
        std::make_shared<Comm>(std::make_shared<Rank>(whole->rank->device()), rank, ranks, settings);
    comm->is_sub_communicator = true;
    const std::lock_guard lock(whole->mutex);
    *child = start(comm, as_subset(whole->rank, list,
                                   whole->children.identity_of_next(std::to_string(id), list), settings));
  });
}

HcclResult HcclCommDestroy(HcclComm comm) {
  if (is_inherited(comm)) return HCCL_SUCCESS;
  return guard_deferred([&] {
    if (comms().find(comm)->belongs_to_hcom)
      fail(Fault::misuse, "the handle is a group's; call HcomDestroyGroup or HcomDestroy");
    at_end_of_group([comm] { destroy(comm); });
  });
}

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* ranks) {
  return guard([&] { require(ranks, "ranks") = comms().find(comm)->ranks; });
}

HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank) {
  return guard([&] { require(rank, "rank") = comms().find(comm)->number; });
}

HcclResult HcclGetCommName(HcclComm comm, char* name) {
  return guard([&] {
    const std::string own = comms().find(comm)->config.name;
    std::memcpy(&require(name, "name"), own.c_str(), own.size() + 1);
  });
}

HcclResult HcclCommGetHandleWithName(const char* name, HcclComm* comm) {
  return guard([&] { require(comm, "comm") = existing_comm(name); });
}

HcclResult HcclCommGetStatus(const char* name, HcclCommStatus* status) {
  return guard([&] {
    require(status, "status") = HCCL_COMM_STATUS_INVALID;
    HcclResult error = HCCL_SUCCESS;
    if (HcclGetCommAsyncError(existing_comm(name), &error) == HCCL_SUCCESS && error == HCCL_SUCCESS)
      *status = HCCL_COMM_STATUS_READY;
  });
}

// HCCL has only one code for a failed communicator.
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* error) {
  return guard([&] {
    require(error, "error");
    const auto rank = comms().find(comm)->rank;
    *error = attempt("HcclGetCommAsyncError", [&] { rank->check_health(); }) == Fault::none ? HCCL_SUCCESS
                                                                                            : HCCL_E_REMOTE;
  });
}

// NULL removes the name's callback.
HcclResult HcclCommRegCommStateCallback(const char* name, HcclCommStateCallback callback, void* argument) {
  return guard([&] {
    const std::lock_guard lock(state_callbacks().mutex);
    state_callbacks().by_name.erase(&require(name, "name"));
    if (callback != nullptr) state_callbacks().by_name[name] = {callback, argument};
  });
}
