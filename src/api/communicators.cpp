#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "transport/launcher.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

Settings prepared(const tutti_options* options) { return Communicator::prepare(load_settings(options)); }

// Tells apart the communicators of one job. Its ranks may be threads, so each counts for itself.
std::atomic<std::uint64_t>& made_so_far(const Placement& placement) {
  auto& counts = immortal<std::map<std::pair<std::string, int>, std::atomic<std::uint64_t>>>();
  const std::lock_guard lock(process_mutex());
  return counts[{placement.job, placement.rank}];
}

tutti_comm* join_job(const Placement& placement, Settings settings) {
  settings.host = placement.host;
  settings.pod = placement.pod;
  std::atomic<std::uint64_t>& made = made_so_far(placement);
  const Invitation invitation = Invitation::from_placement(placement, settings, made);
  auto* const handle =
      new tutti_comm(Communicator::create({invitation, placement.rank, placement.ranks}, settings));
  // A failed attempt does not count, so that it can be repeated.
  ++made;
  return handle;
}

void describe(const Placement& placement, tutti_job& job) {
  if (job.size < sizeof job)
    fail(TUTTI_INVALID_ARGUMENT, "job->size is {}; set it to sizeof(tutti_job)", job.size);
  if (placement.ranks > kMaxRanks)
    fail(TUTTI_INVALID_ARGUMENT, "the job has {} ranks; the limit is {}", placement.ranks, kMaxRanks);
  const std::uint64_t identity =
      placement.job.empty() ? getpid() : Secret::from_text(placement.job).sign("job");
  job = {job.size, placement.rank, placement.ranks, placement.local_rank, placement.local_ranks, identity,
         {}};
  int* const hosts = job.hosts;
  for (int peer = 0; peer < job.ranks; ++peer) hosts[peer] = placement.first_on_host_of(peer);
  if (hosts[0] == TUTTI_NO_RANK) return;
  job.local_rank = static_cast<int>(std::count(hosts, hosts + job.rank, hosts[job.rank]));
  job.local_ranks = static_cast<int>(std::count(hosts, hosts + job.ranks, hosts[job.rank]));
}

void create_operator(tutti_comm* comm, tutti_op* op, const void* scalar, tutti_type type, bool deferred) {
  tutti_op& handle = require(op, "op");
  handle = require_own(comm).state->operators.create(&require(static_cast<const char*>(scalar), "scalar"),
                                                     type, deferred);
}

// The communicator, its named groups, and theirs.
void collect(tutti_comm& comm, std::vector<std::shared_ptr<Communicator>>& states) {
  states.push_back(comm.state);
  if (comm.state->membership.inherited()) return;
  const std::lock_guard lock(comm.mutex);
  for (const auto& [name, group] : comm.named_groups)
    if (group) collect(*group, states);
}

// An interrupted call may return, and its thread destroy the handles, before this ends.
template <class Visit>
void for_each_kept(tutti_comm& comm, Visit visit) {
  std::vector<std::shared_ptr<Communicator>> states;
  collect(comm, states);
  for (const auto& state : states) visit(*state);
}

// Waits until rank 0 has put its id in the store.
class Lookup final : public Operation {
 public:
  Lookup(const tutti_store& store, const std::string& key, Seconds timeout)
      : store_(store), key_(key), timeout_(timeout) {}

  Progress progress() override {
    int found = 0;
    if (const int code = store_.get(store_.context, key_.c_str(), &id, sizeof id, &found); code != 0)
      fail(TUTTI_SYSTEM_ERROR, "the store's get returned {} for the key '{}'", code, key_);
    return found != 0 ? Progress::done : Progress::blocked;
  }
  Bell* bell() override { return nullptr; }
  WaitPolicy policy() const override { return WaitPolicy::sleepy; }
  bool crowded() const override { return true; }
  void inspect(Seconds stalled) override {
    if (stalled > timeout_)
      fail(TUTTI_TIMEOUT, "rank 0 did not put the key '{}' in the store within {} s", key_, timeout_.count());
    // A thousand ranks may be asking one store.
    std::this_thread::sleep_for(std::min(stalled / 8, 5 * kLongestNap));
  }

  tutti_id id{};

 private:
  const tutti_store& store_;
  const std::string& key_;
  Seconds timeout_;
};

tutti_id share_id(const tutti_store& store, const std::string& key, int rank, const Settings& settings) {
  if (store.size < offsetof(tutti_store, get) + sizeof store.get || store.set == nullptr ||
      store.get == nullptr)
    fail(TUTTI_INVALID_ARGUMENT,
         "the store is incomplete; start from TUTTI_STORE_INIT, and give it `set` and `get`");
  if (rank != 0) {
    Lookup lookup(store, key, settings.connect_timeout);
    drive(lookup);
    return lookup.id;
  }
  // The store replaces the meeting address.
  Settings own = settings;
  own.meeting.clear();
  const tutti_id id = Invitation::issue(own).to_id();
  if (const int code = store.set(store.context, key.c_str(), &id, sizeof id); code != 0)
    fail(TUTTI_SYSTEM_ERROR, "the store's set returned {} for the key '{}'", code, key);
  return id;
}

}  // namespace

void tutti::api::dispose(std::unique_ptr<tutti_comm> comm) {
  // A forked child frees nothing that its parent's threads may have been changing.
  if (comm->state->membership.inherited()) {
    [[maybe_unused]] const tutti_comm* const abandoned = comm.release();
    return;
  }
  std::vector<std::shared_ptr<Communicator>> states;
  collect(*comm, states);
  const cuda::Sweeper sweeper(std::ranges::any_of(
      states, [](const auto& state) { return state->device.load(std::memory_order_relaxed) >= 0; }));
  comm.reset();
  std::optional<Error> first;
  for (auto& state : states)
    if (auto error = Departure::release(std::move(state)); !first) first = std::move(error);
  if (first) throw Error(*first);
}

tutti_status tutti_id_create(tutti_id* id) {
  return guard([&] { require(id, "id") = Invitation::issue(load_settings(nullptr)).to_id(); });
}

tutti_status tutti_id_from_name(tutti_id* id, const char* name) {
  return guard([&] {
    const Secret token = Secret::from_text(load_settings(nullptr).token);
    require(id, "id") =
        Invitation{token.derive(fmt::format("name {}", &require(name, "name")), geteuid()), {}}.to_id();
  });
}

tutti_status tutti_comm_create(tutti_comm** comm, const tutti_id* id, int rank, int size,
                               const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    const Settings settings = prepared(options);
    handle =
        new tutti_comm(Communicator::create({Invitation::from_id(require(id, "id")), rank, size}, settings));
  });
}

tutti_status tutti_comm_from_env(tutti_comm** comm, const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    const Settings settings = prepared(options);
    handle = join_job(placement_from_environment(settings), settings);
  });
}

tutti_status tutti_comm_from_rank_table(tutti_comm** comm, const char* file, int rank,
                                        const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    const Settings settings = prepared(options);
    handle = join_job(placement_from_rank_table(&require(file, "file"), rank, settings), settings);
  });
}

tutti_status tutti_job_from_env(tutti_job* job) {
  return guard([&] { describe(placement_from_environment(load_settings(nullptr)), require(job, "job")); });
}

tutti_status tutti_job_from_rank_table(tutti_job* job, const char* file, int rank) {
  return guard([&] {
    describe(placement_from_rank_table(&require(file, "file"), rank, load_settings(nullptr)),
             require(job, "job"));
  });
}

tutti_status tutti_comm_from_store(tutti_comm** comm, const tutti_store* store, const char* key, int rank,
                                   int size, const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    const Settings settings = prepared(options);
    Charter::of(rank, size, settings);
    const tutti_id id = share_id(require(store, "store"), &require(key, "key"), rank, settings);
    handle = new tutti_comm(Communicator::create({Invitation::from_id(id), rank, size}, settings));
  });
}

tutti_status tutti_comm_create_all(tutti_comm** comms, int size, const tutti_options* options) {
  return guard([&] {
    require(comms, "comms");
    const Settings settings = prepared(options);
    const Invitation invitation{Secret::random(), {}};
    std::vector<std::unique_ptr<tutti_comm>> made;
    for (Seat& seat : join_all(invitation, size, settings))
      made.push_back(std::make_unique<tutti_comm>(std::make_shared<Communicator>(
          std::make_shared<const Seat>(std::move(seat)), settings, Lineage{invitation})));
    for (int rank = 0; rank < size; ++rank) comms[rank] = made[rank].release();
  });
}

tutti_status tutti_comm_destroy(tutti_comm* comm) {
  return guard([&] {
    if (comm != nullptr && comm->is_named)
      fail(TUTTI_INVALID_ARGUMENT,
           "the communicator is a named group; destroy it with tutti_named_group_destroy");
    if (comm != nullptr) dispose(std::unique_ptr<tutti_comm>(comm));
  });
}

tutti_status tutti_comm_abort(tutti_comm* comm) {
  return guard([&] { for_each_kept(require(comm, "comm"), [](Communicator& state) { state.abort(); }); });
}

tutti_status tutti_comm_status(tutti_comm* comm) {
  return guard([&] { require(comm, "comm").state->health.examine(); });
}

tutti_status tutti_comm_blame(tutti_comm* comm, char* text, size_t capacity) {
  return guard([&] {
    Communicator& state = *require(comm, "comm").state;
    if (capacity == 0)
      fail(TUTTI_INVALID_ARGUMENT, "the capacity is 0; the text needs at least its final zero");
    require(text, "text") = '\0';
    state.health.check();
    if (!state.turns.is_busy() || state.topology.ranks() == 1) return;
    text[state.health.blame().copy(text, capacity - 1)] = '\0';
  });
}

tutti_status tutti_comm_set_timeout(tutti_comm* comm, double seconds) {
  return guard([&] { require(comm, "comm").state->health.set_timeout(Seconds(seconds)); });
}

tutti_status tutti_comm_hosts(tutti_comm* comm, int* hosts) {
  return guard([&] {
    require(hosts, "hosts");
    const Cluster& cluster = require(comm, "comm").state->topology.cluster;
    for (int rank = 0; rank < cluster.ranks(); ++rank) hosts[rank] = cluster.host_mates(rank).front();
  });
}

int tutti_comm_rank(tutti_comm* comm) { return comm == nullptr ? -1 : comm->state->rank; }
int tutti_comm_size(tutti_comm* comm) { return comm == nullptr ? -1 : comm->state->topology.ranks(); }

int tutti_comm_local_rank(tutti_comm* comm) {
  return comm == nullptr ? -1 : comm->state->topology.cluster.local_rank(comm->state->rank);
}

int tutti_comm_local_size(tutti_comm* comm) {
  return comm == nullptr
             ? -1
             : static_cast<int>(comm->state->topology.cluster.host_mates(comm->state->rank).size());
}

tutti_status tutti_op_create_premul_sum(tutti_comm* comm, tutti_op* op, const void* scalar, tutti_type type) {
  return guard([&] { create_operator(comm, op, scalar, type, false); });
}

tutti_status tutti_op_create_premul_sum_deferred(tutti_comm* comm, tutti_op* op, const void* scalar,
                                                 tutti_type type) {
  return guard([&] { create_operator(comm, op, scalar, type, true); });
}

tutti_status tutti_op_destroy(tutti_comm* comm, tutti_op op) {
  return guard([&] { require_own(comm).state->operators.destroy(op); });
}
