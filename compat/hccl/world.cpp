#include "hccl/world.hpp"

#include <hccl/hcom.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tutti::compat::hccl {
namespace {

int position_of(int rank, const std::vector<int>& members) {
  return static_cast<int>(std::ranges::find(members, rank) - members.begin());
}

HcclComm world_of_program() {
  void* const handle = comm_named(HCCL_WORLD_GROUP);
  return handle != nullptr && comms().find(handle)->job ? handle : nullptr;
}

}  // namespace

World::World(const tutti_job& job, Rank::Make join) : job_(job), join_(std::move(join)) {
  std::vector<int>& all = groups_[HCCL_WORLD_GROUP].members;
  all.resize(job.ranks);
  std::iota(all.begin(), all.end(), 0);
}

std::shared_ptr<World> World::implied() {
  if (void* const handle = world_of_program()) {
    const int own = comms().find(handle)->number;
    if (comms().find_if([&](const Comm& other) { return other.job && other.number != own; }) != nullptr)
      fail(Fault::unsupported,
           "Hcom's groups serve one rank in a process; with threads, use HcclCreateSubCommConfig");
    auto world = std::make_shared<World>(*comms().find(handle)->job, nullptr);
    world->groups_[HCCL_WORLD_GROUP].handle = world->borrowed_ = handle;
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
  return groups_.size() > 1 || groups_.at(HCCL_WORLD_GROUP).handle != borrowed_;
}

bool World::is_outdated() const { return borrowed_ != world_of_program(); }

void World::create(const std::string& name, std::vector<int> members) {
  const std::lock_guard lock(mutex_);
  if (groups_.contains(name) || comm_named(name) != nullptr)
    fail(Fault::bad_value, "a group named '{}' exists; choose another name", name);
  if (std::ranges::count(members, rank()) == 0)
    fail(Fault::not_found, "rank {} is not in the list; only the members make this call", rank());
  std::ranges::sort(members);
  groups_[name] = {members, generations_.identity_of_next(name, members)};
}

void World::remove(const std::string& name) {
  std::unique_lock lock(mutex_);
  if (name == HCCL_WORLD_GROUP || !groups_.contains(name))
    fail(Fault::bad_value, "'{}' is no group that HcomCreateGroup has made on this rank", name);
  void* const handle = groups_.extract(name).mapped().handle;
  lock.unlock();
  if (handle != nullptr) destroy(handle);
}

void World::remove_all() {
  std::unique_lock lock(mutex_);
  std::vector<HcclComm> handles;
  for (auto& [name, entry] : groups_)
    if (entry.handle != nullptr && name != HCCL_WORLD_GROUP)
      handles.push_back(std::exchange(entry.handle, nullptr));
  if (void* const whole = std::exchange(group(HCCL_WORLD_GROUP).handle, nullptr); whole != borrowed_)
    handles.push_back(whole);
  lock.unlock();
  visit_all(handles, destroy);
}

NamedGroup& World::group(const std::string& name) {
  const auto entry = groups_.find(name);
  if (entry == groups_.end())
    fail(Fault::not_found, "rank {} is in no group named '{}'; make it with HcomCreateGroup", rank(), name);
  return entry->second;
}

std::vector<int> World::members(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return group(name).members;
}

// Members that are known to share a host need no other rank.
Rank::Make World::way_to_join(const NamedGroup& group) {
  const Config config = read_config(nullptr, "");
  const int host = job_.hosts[rank()];
  if (host == TUTTI_NO_RANK ||
      std::ranges::any_of(group.members, [&](int member) { return job_.hosts[member] != host; }))
    return as_subset(comms().find(handle(HCCL_WORLD_GROUP))->rank, group.members, group.identity, config);
  tutti_id id;
  require_ok(
      tutti_id_from_name(&id, fmt::format("group {} of job {}", group.identity, job_.identity).c_str()));
  return [=, own = position_of(rank(), group.members),
          size = static_cast<int>(group.members.size())](tutti_comm** made) {
    return config.with_options(
        [&](const tutti_options* options) { return tutti_comm_create(made, &id, own, size, options); });
  };
}

HcclComm World::handle(const std::string& name) {
  const std::lock_guard lock(mutex_);
  NamedGroup& named = group(name);
  if (named.handle != nullptr) return named.handle;
  const auto comm = std::make_shared<Comm>(std::make_shared<Rank>(current_device(Vendor::acl)),
                                           position_of(rank(), named.members), named.members.size(),
                                           read_config(nullptr, name));
  comm->belongs_to_hcom = true;
  return named.handle = start(comm, name == HCCL_WORLD_GROUP ? join_ : way_to_join(named));
}

LocalPlace World::local_place(const std::string& name) {
  std::vector<int> neighbours = members(name);
  if (std::ssize(neighbours) == ranks() && std::min(job_.local_rank, job_.local_ranks) >= 0)
    return {job_.local_rank, job_.local_ranks};
  std::vector<int> hosts(job_.hosts, job_.hosts + ranks());
  if (hosts[0] == TUTTI_NO_RANK) hosts = comms().find(handle(HCCL_WORLD_GROUP))->rank->comm()->hosts();
  std::erase_if(neighbours, [&](int member) { return hosts[member] != hosts[rank()]; });
  return {position_of(rank(), neighbours), static_cast<int>(neighbours.size())};
}

}  // namespace tutti::compat::hccl
