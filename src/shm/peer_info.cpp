#include "shm/peer_info.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"
#include "base/types.hpp"
#include "net/secret.hpp"

namespace tutti::core {
namespace {

std::uint64_t hash_of(std::string_view text) { return Secret::from_text(text).sign("label"); }

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

template <class Visit>
void for_each_processor(const cpu_set_t& processors, Visit visit) {
  for (int processor = 0, left = CPU_COUNT(&processors); left > 0; ++processor)
    if (CPU_ISSET(processor, &processors)) {
      visit(processor);
      --left;
    }
}

struct Machine {
  int ranks = 0;
  cpu_set_t processors{};
  // By control group. Containers share a kernel, but each has a quota of its own.
  std::map<std::uint64_t, double> quotas;
};

}  // namespace

void PeerInfo::require_sound(int ranks) const {
  if (rank < 0 || rank >= ranks || !(processor_quota > 0) || !(share_of_processor > 0))
    fail(TUTTI_INTERNAL_ERROR, "what rank {} of {} says of itself makes no sense", rank, ranks);
}

PeerInfo describe_self(int rank, const Settings& settings) {
  PeerInfo peer_info{};
  peer_info.rank = rank;
  peer_info.pid = getpid();
  peer_info.world_rank = TUTTI_NO_RANK;
  peer_info.start_time = process_statistic(peer_info.pid, ProcessField::start_time).value_or(-1);
  if (struct stat space{}; stat("/proc/self/ns/pid", &space) == 0) peer_info.process_space = space.st_ino;
  // Containers repeat process ids, and a forked child inherits the random part.
  static const std::uint64_t ancestry = random_word();
  peer_info.process = mix(ancestry, peer_info.pid);
  peer_info.pod = hash_of(settings.pod);
  const std::string boot = read_text_file("/proc/sys/kernel/random/boot_id");
  peer_info.machine = hash_of(boot.empty() ? host_name() : boot);
  set_text(peer_info.host_name, printable(settings.host.empty() ? host_name() : settings.host));
  set_text(peer_info.nickname, printable(settings.nickname));
  peer_info.processors = allowed_processors();
  const ProcessorQuota quota = processor_quota();
  peer_info.processor_quota = quota.processors;
  peer_info.quota_group = quota.group;
  peer_info.share_of_processor = 1;
  peer_info.threads = static_cast<std::uint8_t>(settings.threads);
  // Whoever limits a program's threads means ours too. A list has an entry for each depth of nesting.
  const std::string_view limits = environment("OMP_NUM_THREADS");
  peer_info.most_threads = static_cast<std::uint8_t>(std::clamp<std::int64_t>(
      parse_integer(limits.substr(0, limits.find(','))).value_or(kMostThreadsOfARank), 1,
      kMostThreadsOfARank));
  peer_info.key = Secret::random();
  return peer_info;
}

Topology topology_of(std::span<const PeerInfo* const> peer_infos, const Settings& settings) {
  std::vector<std::uint64_t> hosts;
  std::vector<std::uint64_t> pods;
  std::vector<Domains> domains;
  std::map<std::uint64_t, Machine> machines;
  CacheSizes caches = peer_infos.front()->caches;
  double share = 1;
  for (const PeerInfo* peer_info : peer_infos) {
    hosts.push_back(peer_info->host);
    pods.push_back(peer_info->pod);
    domains.push_back(peer_info->domains);
    Machine& machine = machines[peer_info->machine];
    ++machine.ranks;
    CPU_OR(&machine.processors, &machine.processors, &peer_info->processors);
    double& quota = machine.quotas.try_emplace(peer_info->quota_group, kMaxRanks).first->second;
    quota = std::min(quota, peer_info->processor_quota);
    caches = {std::min(caches.per_core, peer_info->caches.per_core),
              std::min(caches.shared, peer_info->caches.shared),
              std::min(caches.mesh, peer_info->caches.mesh)};
    share = std::min(share, peer_info->share_of_processor);
  }
  const auto ranks = static_cast<int>(peer_infos.size());
  int processors = static_cast<int>(share * ranks);
  for (const auto& [key, machine] : machines) {
    double quota = 0;
    for (const auto& [group, share_of_group] : machine.quotas) quota += share_of_group;
    const int usable = std::min(CPU_COUNT(&machine.processors), static_cast<int>(std::ceil(quota)));
    processors = std::min(processors, usable * ranks / machine.ranks);
  }
  Cluster cluster(hosts, pods);
  cluster.set_domains(std::move(domains));
  return {.cluster = std::move(cluster),
          .shares_memory = settings.transport.shares_memory,
          .processors = std::max(processors, 1),
          .caches = caches,
          .staging_bytes = settings.staging_bytes,
          .one_machine = machines.size() == 1,
          .fewest_threads = std::ranges::min(threads_of(peer_infos))};
}

// Ranks that may run on the same processor have equal shares of it, and so do those under one quota.
std::vector<int> threads_of(std::span<const PeerInfo* const> peer_infos) {
  std::map<std::uint64_t, std::vector<int>> ranks_on_processors;
  std::map<std::pair<std::uint64_t, std::uint64_t>, int> ranks_in_groups;
  for (const PeerInfo* peer_info : peer_infos) {
    std::vector<int>& ranks = ranks_on_processors[peer_info->machine];
    for_each_processor(peer_info->processors, [&](std::size_t processor) {
      ranks.resize(std::max(ranks.size(), processor + 1));
      ++ranks[processor];
    });
    ++ranks_in_groups[{peer_info->machine, peer_info->quota_group}];
  }
  std::vector<int> threads;
  for (const PeerInfo* peer_info : peer_infos) {
    const std::vector<int>& ranks = ranks_on_processors[peer_info->machine];
    double share = 1e-6;
    for_each_processor(peer_info->processors,
                       [&](std::size_t processor) { share += 1.0 / ranks[processor]; });
    const double free = std::min(
        {share, peer_info->processor_quota / ranks_in_groups[{peer_info->machine, peer_info->quota_group}],
         1.0 * peer_info->most_threads});
    threads.push_back(std::clamp(peer_info->threads != 0 ? peer_info->threads : static_cast<int>(free), 1,
                                 kMostThreadsOfARank));
  }
  return threads;
}

}  // namespace tutti::core
