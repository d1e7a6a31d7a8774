// The ways to make a communicator that has no parent.
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "base/sized_struct.hpp"
#include "bootstrap/placement.hpp"
#include "net/interfaces.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

Settings settings_for_this_host(const tutti_options* options) {
  Settings settings = load_settings(options);
  drop_absent_interfaces(settings);
  return settings;
}

Settings prepared(const tutti_options* options) {
  return Communicator::prepare(settings_for_this_host(options));
}

// What was passed over is worth a word only if the job has needed the network.
std::unique_ptr<tutti_comm> join_with(const JoinRequest& join_request, const Settings& settings) try {
  static std::atomic<bool> warned{false};
  auto handle = std::make_unique<tutti_comm>(Communicator::create(join_request, settings));
  const Communicator& state = *handle->state;
  if (!settings.passed_over.empty() && state.resources.network &&
      state.topology.cluster.local_rank(state.rank) == 0 && !warned.exchange(true))
    for (const std::string& reason : settings.passed_over)
      state.log.write(LogLevel::warn, "ignored: {}", reason);
  return handle;
} catch (const Error& error) {
  if (error.status() != TUTTI_TIMEOUT || settings.passed_over.empty()) throw;
  fail(TUTTI_TIMEOUT, "{} (ignored: {})", error.what(), settings.passed_over.front());
}

// The key of the job's latest communicator tells the next one apart. Ranks may be threads, so each has its
// own. Call it with process_mutex() locked.
Secret& latest_key(const Placement& placement) {
  return immortal<std::map<std::pair<std::string, int>, Secret>>()[{placement.job, placement.rank}];
}

tutti_comm* join_job(const Placement& placement, Settings settings) {
  settings.host = placement.host;
  settings.pod = placement.pod;
  if (!placement.ignored.empty()) settings.passed_over.push_back(placement.ignored);
  if (!placement.warning.empty()) Log(settings.log_level, 0).write(LogLevel::warn, "{}", placement.warning);
  std::unique_lock lock(process_mutex());
  const Secret earlier = latest_key(placement);
  lock.unlock();
  auto handle = join_with(
      {UniqueId::from_placement(placement, settings, earlier), placement.rank, placement.ranks}, settings);
  // A failed attempt does not count, so that it can be repeated.
  lock.lock();
  latest_key(placement) = handle->state->membership.peer_info(0).key;
  return handle.release();
}

void describe(const Placement& placement, tutti_job& job) {
  require_job_size(job, "job");
  if (placement.ranks > kMaxRanks)
    fail(TUTTI_INVALID_ARGUMENT, "the job has {} ranks; the limit is {}", placement.ranks, kMaxRanks);
  const std::uint64_t identity =
      placement.job.empty() ? getpid() : Secret::from_text(placement.job + placement.origin).sign("job");
  require_job_size(job, "job", placement.ranks);
  job.rank = placement.rank;
  job.ranks = placement.ranks;
  job.local_rank = placement.local_rank;
  job.local_ranks = placement.local_ranks;
  job.identity = identity;
  int* const hosts = job.hosts;
  std::ranges::copy(placement.firsts_on_hosts(), hosts);
  if (hosts[0] == TUTTI_NO_RANK) return;
  job.local_rank = static_cast<int>(std::count(hosts, hosts + job.rank, hosts[job.rank]));
  job.local_ranks = static_cast<int>(std::count(hosts, hosts + job.ranks, hosts[job.rank]));
}

tutti_id fetch_id(const tutti_store& store, const std::string& key, Seconds timeout) {
  tutti_id id{};
  const auto is_there = [&] {
    int found = 0;
    if (const int code = store.get(store.context, key.c_str(), &id, sizeof id, &found); code != 0)
      fail(TUTTI_SYSTEM_ERROR, "the store's get returned {} for the key '{}'", code, key);
    return found != 0;
  };
  if (!ask_until(is_there, timeout))
    fail(TUTTI_TIMEOUT, "rank 0 did not put the key '{}' in the store within {} s", key, timeout.count());
  return id;
}

tutti_id share_id(const tutti_store& given, const std::string& key, int rank, const Settings& settings) {
  const tutti_store store = read_sized(given, sizeof given, "store", "start from TUTTI_STORE_INIT");
  if (store.set == nullptr || store.get == nullptr)
    fail(TUTTI_INVALID_ARGUMENT,
         "the store is incomplete; start from TUTTI_STORE_INIT, and give it `set` and `get`");
  if (rank != 0) return fetch_id(store, key, settings.connect_timeout);
  // The store replaces the meeting address.
  const tutti_id id = UniqueId::open_here(settings).to_id();
  if (const int code = store.set(store.context, key.c_str(), &id, sizeof id); code != 0)
    fail(TUTTI_SYSTEM_ERROR, "the store's set returned {} for the key '{}'", code, key);
  return id;
}

}  // namespace

tutti_status tutti_id_create(tutti_id* id) {
  return guard([&] { require(id, "id") = UniqueId::issue(settings_for_this_host(nullptr)).to_id(); });
}

tutti_status tutti_id_from_address(tutti_id* id, const char* address) {
  return guard([&] {
    require(id, "id") =
        UniqueId::at_endpoint(&require(address, "address"), "the address", settings_for_this_host(nullptr))
            .to_id();
  });
}

tutti_status tutti_id_from_name(tutti_id* id, const char* name) {
  return guard([&] {
    const std::string token = load_settings(nullptr).token;
    const Secret secret =
        Secret::from_text(token).derive(fmt::format("name {}", &require(name, "name")), geteuid());
    require(id, "id") = UniqueId{secret, {.can_be_guessed = token.empty()}}.to_id();
  });
}

tutti_status tutti_options_check(const tutti_options* options) {
  return guard([&] { prepared(options); });
}

tutti_status tutti_comm_create(tutti_comm** comm, const tutti_id* id, int rank, int size,
                               const tutti_options* options) {
  return guard([&] {
    tutti_comm*& handle = result(comm, "comm");
    const Settings settings = prepared(options);
    handle = join_with({UniqueId::from_id(require(id, "id")), rank, size}, settings).release();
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
    SharedConfig::of(rank, size, settings);
    const tutti_id id = share_id(require(store, "store"), &require(key, "key"), rank, settings);
    handle = join_with({UniqueId::from_id(id), rank, size}, settings).release();
  });
}

tutti_status tutti_comm_create_all(tutti_comm** comms, int size, const tutti_options* options) {
  return guard([&] {
    require(comms, "comms");
    const Settings settings = prepared(options);
    const UniqueId unique_id{Secret::random(), {}};
    std::vector<std::unique_ptr<tutti_comm>> made;
    for (RankResources& resources : join_all(unique_id, size, settings))
      made.push_back(std::make_unique<tutti_comm>(std::make_shared<Communicator>(
          std::make_shared<const RankResources>(std::move(resources)), settings, unique_id)));
    for (int rank = 0; rank < size; ++rank) comms[rank] = made[rank].release();
  });
}
