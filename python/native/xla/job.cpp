#include "job.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <list>
#include <map>
#include <string>
#include <thread>

#include "members.hpp"
#include "outcome.hpp"

namespace tutti::python::xla {
namespace {

using namespace std::chrono_literals;

// After a failure, the time in which the other ranks may report it before they lose the coordinator.
constexpr auto kGrace = 2s;

constexpr const char* kWithoutMembers =
    "this build of jaxlib does not show who is in a group, so all processes must make their groups together: "
    "every mesh must span all of them, and a program's groups must be all new or all used before";

struct Job {
  pid_t process = getpid();
  std::shared_ptr<const Communicator> lifeline;
  // The parent of all groups. Rank 0 leaves it before it waits on the lifeline.
  Team world;
  std::vector<int> devices;
  bool knows_members;

  std::mutex mutex{};
  // XLA may use a handle until the very end, so none is freed.
  std::list<Team> teams{};
};

std::atomic<Job*> started_job{nullptr};

Team& add_team(Job& job, int rank, std::size_t size) {
  const std::lock_guard lock(job.mutex);
  return job.teams.emplace_back(rank, static_cast<int>(size));
}

std::vector<int> ranks_with(const Job& job, const std::vector<int>& devices, int first_device, int position) {
  std::map<int, int> rank_of;
  for (int rank = 0; rank < std::ssize(job.devices); ++rank) rank_of[job.devices[rank]] = rank;
  std::vector<int> ranks;
  for (const int device : devices)
    if (rank_of.contains(device)) ranks.push_back(rank_of[device]);
  if (ranks.size() != devices.size() || position >= std::ssize(ranks) || devices.front() != first_device ||
      ranks[position] != job.world.rank())
    throw Error(TUTTI_UNSUPPORTED,
                "XLA asks for a group of other devices than those that tutticcl.jax.initialize() has found");
  return ranks;
}

const Team& team_by_list(Job& job, int first_device, int position) {
  const std::vector<int> devices = devices_of_new_group();
  Team& team = add_team(job, position, devices.size());
  try {
    team.open(Handle(job.world.share()->subset(ranks_with(job, devices, first_device, position))).share());
  } catch (const std::exception&) {
    team.fail(std::current_exception());
  }
  return team;
}

Communicator split_together(const Job& job, int first_device, int position) {
  const auto world = job.world.share();
  Communicator group = world->split(first_device, position).value();
  const bool fits = group.rank() == position && job.devices[group.translate_rank(0, *world)] == first_device;
  int all_fit = fits ? 1 : 0;
  world->all_reduce(std::span(&all_fit, 1), TUTTI_MIN);
  if (all_fit == 0) throw Error(TUTTI_MISMATCH, "the processes ask for groups that do not fit together");
  return group;
}

const Team& team_by_split(Job& job, int first_device, int position) {
  try {
    const auto comm = Handle(split_together(job, first_device, position)).share();
    Team& team = add_team(job, position, comm->size());
    team.open(comm);
    return team;
  } catch (const Error& error) {
    const Error explained(error.status(), std::string(error.what()) + ". Note that " + kWithoutMembers);
    // The size is a guess, and in an all-to-all XLA ends the process if it is wrong.
    tutti_warn(explained.what());
    Team& team = add_team(job, position, job.devices.size());
    team.fail(std::make_exception_ptr(explained));
    return team;
  }
}

void outlast_peers(const Communicator& lifeline) {
  const auto start = std::chrono::steady_clock::now();
  while (std::ssize(lifeline.failed_ranks()) < lifeline.size() - 1) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (has_any_call_failed() && waited > kGrace) return;
    // Each look is a message to every other host.
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 8, 5ms, 1s));
  }
}

// Only here, after Python has ended, is the exit status known.
void leave_at_exit(int status, void* /*argument*/) try {
  // A rank that fails by itself ends at once, so that the launcher names it and not those who miss it.
  if (status == EXIT_SUCCESS || has_any_call_failed()) leave_job();
} catch (const std::exception&) {
  // The peers then see only that this rank has left.
}

}  // namespace

void Team::open(std::shared_ptr<const Communicator> comm) {
  const std::lock_guard lock(mutex_);
  comm_ = std::move(comm);
}

void Team::fail(const std::exception_ptr& failure) {
  const std::lock_guard lock(mutex_);
  failure_ = failure;
}

std::shared_ptr<const Communicator> Team::share() const {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  if (!comm_)
    throw Error(TUTTI_INVALID_ARGUMENT,
                "there is no job: tutticcl.jax.initialize() has not succeeded, or the process is ending");
  return comm_;
}

void Team::close() {
  const std::lock_guard lock(mutex_);
  if (comm_.use_count() > 1) comm_->abort();
  comm_.reset();
}

void start_job(std::shared_ptr<const Communicator> lifeline, std::vector<int> devices, bool knows_members) {
  const int rank = lifeline->rank();
  const int size = lifeline->size();
  auto parent = Handle(lifeline->split(0).value()).share();
  if (!knows_members && rank == 0) tutti_warn(kWithoutMembers);
  started_job = new Job{.lifeline = std::move(lifeline),
                        .world{rank, size},
                        .devices = std::move(devices),
                        .knows_members = knows_members};
  started_job.load()->world.open(std::move(parent));
  on_exit(leave_at_exit, nullptr);
}

void leave_job() {
  Job* job = started_job;
  if (job == nullptr || job->process != getpid()) return;
  {
    const std::lock_guard lock(job->mutex);
    for (Team& team : job->teams) team.close();
  }
  job->world.close();
  if (job->world.rank() == 0) outlast_peers(*job->lifeline);
}

const Team& no_team() {
  static const Team none(0, 1);
  return none;
}

const Team& world() {
  const Job* job = started_job;
  return job == nullptr ? no_team() : job->world;
}

const Team& team_of(int first_device, int position) {
  Job* job = started_job;
  if (job == nullptr) return no_team();
  return (job->knows_members ? team_by_list : team_by_split)(*job, first_device, position);
}

}  // namespace tutti::python::xla
