#include "shm/peer_info.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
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
  peer_info.key = Secret::random();
  return peer_info;
}

Topology topology_of(std::span<const PeerInfo* const> peer_infos, const Settings& settings) {
  std::vector<std::uint64_t> hosts;
  std::vector<std::uint64_t> pods;
  std::map<std::uint64_t, Machine> machines;
  CacheSizes caches = peer_infos.front()->caches;
  double share = 1;
  for (const PeerInfo* peer_info : peer_infos) {
    hosts.push_back(peer_info->host);
    pods.push_back(peer_info->pod);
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
  return {.cluster = {hosts, pods},
          .shares_memory = settings.transport.shares_memory,
          .processors = std::max(processors, 1),
          .caches = caches,
          .staging_bytes = settings.staging_bytes,
          .one_machine = machines.size() == 1};
}

}  // namespace tutti::core
