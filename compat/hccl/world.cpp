#include "hccl/world.hpp"

#include <hccl/hcom.h>

#include <algorithm>
#include <utility>

namespace tutti::compat::hccl {
namespace {

HcclComm world_of_program() {
  void* const handle = comm_named(HCCL_WORLD_GROUP);
  return handle != nullptr && comms().find(handle)->job ? handle : nullptr;
}

}  // namespace

World::World(const tutti_job& job, Rank::Make join)
    : job_(job), join_(std::move(join)), table_(detail::create(tutti_group_table_create, &job)) {}

std::shared_ptr<World> World::implied() {
  if (void* const handle = world_of_program()) {
    const int own = comms().find(handle)->number;
    if (comms().find_if([&](const Comm& other) { return other.job && other.number != own; }) != nullptr)
      fail(Fault::unsupported,
           "Hcom's groups serve one rank in a process; with threads, use HcclCreateSubCommConfig");
    auto world = std::make_shared<World>(*comms().find(handle)->job, nullptr);
    world->handle_ = world->borrowed_ = handle;
    return world;
  }
  tutti_job job{};
  job.size = sizeof job;
  require_ok(tutti_job_from_env(&job));
  return std::make_shared<World>(job, [](tutti_comm** made) {
    return read_config(nullptr, "").with_options([&](const tutti_options* options) {
      return tutti_comm_from_env(made, options);
    });
  });
}

std::shared_ptr<World> World::of_table(const std::string& file, uint32_t rank,
                                       std::shared_ptr<void> file_owner) {
  const tutti_job job = job_of_table(file.c_str(), rank);
  return std::make_shared<World>(job,
                                 [join = by_rank_table(file, job.rank, read_config(nullptr, "")),
                                  kept = std::move(file_owner)](tutti_comm** made) { return join(made); });
}

bool World::is_in_use() const {
  const std::lock_guard lock(mutex_);
  return !handles_of_groups().empty() || handle_ != borrowed_;
}

bool World::is_outdated() const { return borrowed_ != world_of_program(); }

void World::create(const std::string& name, std::vector<int> members) {
  const std::lock_guard lock(mutex_);
  if (name == HCCL_WORLD_GROUP || comm_named(name) != nullptr)
    fail(Fault::bad_value, "a group named '{}' exists; choose another name", name);
  std::ranges::sort(members);
  require_group(
      tutti_group_table_declare(table_.get(), name.c_str(), members.data(), static_cast<int>(members.size())),
      name);
}

void World::remove(const std::string& name) {
  std::unique_lock lock(mutex_);
  void* handle = nullptr;
  if (tutti_group_table_attachment(table_.get(), name.c_str(), &handle) != TUTTI_OK)
    fail(Fault::bad_value, "'{}' is no group that HcomCreateGroup has made on this rank", name);
  require_ok(tutti_group_table_remove(table_.get(), name.c_str()));
  lock.unlock();
  if (handle != nullptr) destroy(handle);
}

void World::remove_all() {
  std::unique_lock lock(mutex_);
  std::vector<HcclComm> handles = handles_of_groups();
  std::erase(handles, nullptr);
  if (handle_ != borrowed_) handles.push_back(handle_);
  lock.unlock();
  visit_all(handles, destroy);
}

void World::require_group(tutti_status status, const std::string& name) const {
  if (status == TUTTI_OK) return;
  if (tutti_last_cause() == TUTTI_CAUSE_UNKNOWN_GROUP)
    fail(Fault::not_found, "rank {} is in no group named '{}'; make it with HcomCreateGroup", rank(), name);
  if (tutti_last_cause() == TUTTI_CAUSE_NOT_A_MEMBER)
    fail(Fault::not_found, "rank {} is not in the list; only the members make this call", rank());
  require_ok(status);
}

tutti_job World::describe(const std::string& name, const int* hosts, int* members) const {
  tutti_job group{};
  group.size = sizeof group;
  const char* const key = name == HCCL_WORLD_GROUP ? nullptr : name.c_str();
  require_group(tutti_group_table_describe(table_.get(), key, hosts, &group, members), name);
  return group;
}

std::vector<HcclComm> World::handles_of_groups() const {
  int count = 0;
  require_ok(tutti_group_table_list(table_.get(), nullptr, 0, &count));
  std::vector<HcclComm> handles(count);
  require_ok(tutti_group_table_list(table_.get(), handles.data(), count, &count));
  return handles;
}

HcclComm World::existing_handle(const std::string& name) const {
  void* handle = handle_;
  if (name != HCCL_WORLD_GROUP)
    require_group(tutti_group_table_attachment(table_.get(), name.c_str(), &handle), name);
  return handle;
}

std::vector<int> World::members(const std::string& name) const {
  std::vector<int> list(ranks());
  list.resize(describe(name, nullptr, list.data()).ranks);
  return list;
}

// Members that are known to share a host need no other rank.
Rank::Make World::way_to_join(const std::string& name) {
  const Config config = read_config(nullptr, "");
  const tutti_job group = describe(name);
  if (std::count(group.hosts, group.hosts + group.ranks, 0) != group.ranks)
    return as_subset(comms().find(handle(HCCL_WORLD_GROUP))->rank, members(name), group.identity, config);
  tutti_id id;
  require_ok(
      tutti_id_from_name(&id, fmt::format("group {} of job {}", group.identity, job_.identity).c_str()));
  return [id, config, own = group.rank, size = group.ranks](tutti_comm** made) {
    return config.with_options(
        [&](const tutti_options* options) { return tutti_comm_create(made, &id, own, size, options); });
  };
}

HcclComm World::handle(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (void* const known = existing_handle(name)) return known;
  const tutti_job group = describe(name);
  const auto comm = std::make_shared<Comm>(std::make_shared<Rank>(current_device(Vendor::acl)), group.rank,
                                           group.ranks, read_config(nullptr, name));
  comm->belongs_to_hcom = true;
  if (name == HCCL_WORLD_GROUP) return handle_ = start(comm, join_);
  void* const made = start(comm, way_to_join(name));
  require_ok(tutti_group_table_attach(table_.get(), name.c_str(), made));
  return made;
}

LocalPlace World::local_place(const std::string& name) {
  tutti_job group = describe(name);
  if (group.local_rank == TUTTI_NO_RANK)
    group = describe(name, comms().find(handle(HCCL_WORLD_GROUP))->rank->comm()->hosts().data());
  return {group.local_rank, group.local_ranks};
}

}  // namespace tutti::compat::hccl
