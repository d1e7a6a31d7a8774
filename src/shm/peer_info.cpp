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

void Card::require_sound(int ranks) const {
  if (rank < 0 || rank >= ranks || !(processor_quota > 0) || !(share_of_processor > 0))
    fail(TUTTI_INTERNAL_ERROR, "the card of rank {} of {} makes no sense", rank, ranks);
}

Card describe_self(int rank, const Settings& settings) {
  Card card{};
  card.rank = rank;
  card.pid = getpid();
  card.world_rank = TUTTI_NO_RANK;
  card.start_time = process_statistic(card.pid, ProcessField::start_time).value_or(-1);
  if (struct stat space{}; stat("/proc/self/ns/pid", &space) == 0) card.process_space = space.st_ino;
  // Containers repeat process ids, and a forked child inherits the random part.
  static const std::uint64_t ancestry = random_word();
  card.process = mix(ancestry, card.pid);
  card.pod = hash_of(settings.pod);
  const std::string boot = read_text_file("/proc/sys/kernel/random/boot_id");
  card.machine = hash_of(boot.empty() ? host_name() : boot);
  set_text(card.host_name, printable(settings.host.empty() ? host_name() : settings.host));
  set_text(card.nickname, printable(settings.nickname));
  card.processors = allowed_processors();
  const ProcessorQuota quota = processor_quota();
  card.processor_quota = quota.processors;
  card.quota_group = quota.group;
  card.share_of_processor = 1;
  card.key = Secret::random();
  return card;
}

Topology topology_of(std::span<const Card* const> cards, const Settings& settings) {
  std::vector<std::uint64_t> hosts;
  std::vector<std::uint64_t> pods;
  std::map<std::uint64_t, Machine> machines;
  CacheSizes caches = cards.front()->caches;
  double share = 1;
  for (const Card* card : cards) {
    hosts.push_back(card->host);
    pods.push_back(card->pod);
    Machine& machine = machines[card->machine];
    ++machine.ranks;
    CPU_OR(&machine.processors, &machine.processors, &card->processors);
    double& quota = machine.quotas.try_emplace(card->quota_group, kMaxRanks).first->second;
    quota = std::min(quota, card->processor_quota);
    caches = {std::min(caches.per_core, card->caches.per_core), std::min(caches.shared, card->caches.shared),
              std::min(caches.mesh, card->caches.mesh)};
    share = std::min(share, card->share_of_processor);
  }
  const auto ranks = static_cast<int>(cards.size());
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
