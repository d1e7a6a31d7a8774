#include "cli/check/scenario.hpp"

#include <filesystem>

#include "base/text.hpp"
#include "bootstrap/rank_table.hpp"
#include "cli/check/counts.hpp"
#include "cli/check/links.hpp"
#include "cli/common/cores.hpp"
#include "cli/common/task.hpp"
#include "shm/peer_info.hpp"

namespace tutti::cli {
namespace {

using namespace core;

constexpr int kRanksByDefault = 2;

Cluster cluster_of_table(const std::string& file) {
  std::vector<std::uint64_t> hosts;
  std::vector<std::uint64_t> pods;
  for (const TableRank& rank : read_rank_table(file, "--rank-table").ranks) {
    hosts.push_back(std::hash<std::string>()(rank.server));
    pods.push_back(std::hash<std::string>()(rank.pod));
  }
  return {hosts, pods};
}

// The ranks of a machine are bound as `tutti run` would bind them.
std::vector<Domains> domains_of(const Cluster& cluster, bool is_one_machine) {
  const MachineMap& machine = machine_map();
  const std::vector<Cores> cores = machine.posed_processors == 0 ? allowed_cores() : std::vector<Cores>();
  // By the number of ranks on the machine.
  std::map<int, std::vector<Domains>> known;
  std::vector<Domains> domains;
  for (int rank = 0; rank < cluster.ranks(); ++rank) {
    const int ranks = is_one_machine ? cluster.ranks() : static_cast<int>(cluster.host_mates(rank).size());
    std::vector<Domains>& of_machine = known[ranks];
    if (of_machine.empty()) {
      for (const Cores& share : cores.empty() ? std::vector<Cores>(ranks) : share_cores(cores, ranks)) {
        cpu_set_t processors{};
        for (const Core& core : share)
          for (const unsigned processor : core) CPU_SET(processor, &processors);
        of_machine.push_back(machine.domains_of(processors, static_cast<int>(of_machine.size()), ranks));
      }
    }
    domains.push_back(of_machine[is_one_machine ? rank : cluster.local_rank(rank)]);
  }
  return domains;
}

// One host is this machine. Several are machines like it, with a core for each rank, unless it poses as them.
Topology topology_for(const Cluster& cluster, const Scenario& scenario) {
  const ScenarioOptions& options = scenario.options;
  PeerInfo own = describe_self(0, scenario.settings);
  own.caches = cache_sizes();
  std::vector<const PeerInfo*> peers(cluster.ranks(), &own);
  Topology topology = topology_of(peers, scenario.settings);
  topology.cluster = cluster;
  topology.cluster.set_domains(domains_of(cluster, options.here));
  topology.one_machine = options.here || cluster.hosts().size() == 1;
  if (!topology.one_machine) topology.processors = cluster.ranks();
  if (const int cores = options.cores != 0 ? options.cores : machine_map().posed_processors) {
    const auto fullest =
        static_cast<int>(std::ranges::max(cluster.hosts(), {}, &std::vector<int>::size).size());
    topology.processors =
        std::clamp(topology.one_machine ? cores : cores * cluster.ranks() / fullest, 1, cluster.ranks());
  }
  if (scenario.links.between_ranks)
    topology.shares_memory = scenario.links.between_ranks->kind == LinkKind::shm;
  if (options.staging != 0) topology.staging_bytes = options.staging;
  return topology;
}

void read_subject(Scenario& scenario) {
  const std::string& subject = scenario.options.subject;
  if (names_operation(subject) ||
      (subject.find_first_of("./") == std::string::npos && !std::filesystem::exists(subject))) {
    const Task task = pick_operation(subject, scenario.options.other_subjects);
    scenario.is_batch = task.ring;
    if (task.ring && !scenario.options.algorithm.empty())
      fail(TUTTI_INVALID_ARGUMENT, "sendrecv has one algorithm; leave --algo out");
    scenario.demand.collective = task.ring ? Collective::all_to_all : task.collective;
    return;
  }
  if (!scenario.options.algorithm.empty())
    fail(TUTTI_INVALID_ARGUMENT, "a plan file is the algorithm; leave --algo out");
  scenario.blueprint = std::make_shared<const Blueprint>(load_blueprint(subject));
  scenario.demand.collective = scenario.blueprint->collective();
}

void read_call(Scenario& scenario, int ranks) {
  const ScenarioOptions& options = scenario.options;
  const Meaning& meaning = meaning_of(scenario.demand.collective);
  const tutti_type type = pick_type(options.type);
  const Operator named = pick_operator(options.op);
  const Operator op = meaning.reduces ? named : Operator::sum;
  if (!applies_to(op, type))
    fail(TUTTI_INVALID_ARGUMENT, "--op {} needs an integer --datatype, such as int32", options.op);
  const int root = options.root.value_or(scenario.blueprint ? scenario.blueprint->root() : 0);
  if (root >= ranks) fail(TUTTI_INVALID_ARGUMENT, "--root is {}; it must be 0 to {}", root, ranks - 1);
  if (scenario.blueprint && meaning.rooted() && root != scenario.blueprint->root())
    fail(TUTTI_INVALID_ARGUMENT, "the plan is for root {}; leave --root out", scenario.blueprint->root());
  scenario.sizes = sizes_of(options, meaning, ranks, element_size(type), scenario.is_batch);
  scenario.sizes.widening = meaning.reduces ? widening_of(type, op) : 1;
  scenario.demand = {scenario.demand.collective,
                     static_cast<std::uint8_t>(type),
                     op,
                     scenario.sizes.is_uneven(),
                     static_cast<std::uint16_t>(meaning.rooted() ? root : 0),
                     options.mapped ? Sharing::registered : Sharing::none};
}

}  // namespace

std::vector<Cluster> clusters_of(const ScenarioOptions& options) {
  std::vector<Cluster> clusters;
  clusters.reserve(options.ranks.size());
  for (const int ranks : options.ranks) clusters.emplace_back(ranks);
  for (const std::string& layout : options.hosts) clusters.push_back(Cluster::parse(layout));
  if (!options.rank_table.empty()) clusters.push_back(cluster_of_table(options.rank_table));
  return clusters;
}

Scenario scenario_of(const ScenarioOptions& options) {
  const std::vector<Cluster> clusters = clusters_of(options);
  if (clusters.size() > 1)
    fail(TUTTI_INVALID_ARGUMENT, "one call has one topology; give one of -n, --hosts and --rank-table");
  if (options.staging != 0 && (options.staging < kMinStagingBytes || options.staging > kMaxStagingBytes))
    fail(TUTTI_INVALID_ARGUMENT, "--staging is {}; it must be 1M to 1G", options.staging);
  if (!options.algorithm.empty()) parse_preference(options.algorithm, "--algo");
  Scenario scenario;
  scenario.options = options;
  scenario.links = parse_links(options.links);
  read_subject(scenario);
  const int ranks = scenario.blueprint ? scenario.blueprint->ranks() : kRanksByDefault;
  // More than a host holds get a host each.
  scenario.topology.cluster = !clusters.empty()         ? clusters.front()
                              : ranks <= kMaxLocalRanks ? Cluster(ranks)
                                                        : Cluster::parse(fmt::format("{}x1", ranks));
  read_call(scenario, scenario.topology.ranks());
  scenario = scenario.with(load_settings(nullptr));
  if (!scenario.topology.one_machine && !scenario.links.between_hosts)
    scenario.links.between_hosts = kEthernet;
  return scenario;
}

Scenario Scenario::with(Settings other) const {
  Scenario changed = *this;
  if (!options.algorithm.empty() || is_batch) other.algorithm = is_batch ? "mesh/staged" : options.algorithm;
  changed.tuning = read_tuning(other);
  changed.settings = std::move(other);
  changed.topology = topology_for(topology.cluster, changed);
  return changed;
}

std::string Scenario::describe_call() const {
  const Meaning& meaning = meaning_of(demand.collective);
  if (!meaning.moves_data()) return std::string(meaning.name);
  const TypeInfo type = kTypes[demand.type];
  return fmt::format("{} of {}{} {}{}{}{}{}", is_batch ? "sendrecv" : meaning.name,
                     sizes.is_uneven() ? "up to " : "", sizes.longest() / type.size, type.name,
                     meaning.sliceable() ? "" : " in a block",
                     meaning.reduces ? fmt::format(" ({})", name_of(demand.op)) : "",
                     meaning.rooted() ? fmt::format(" with root {}", demand.root) : "",
                     options.in_place ? ", in place" : "");
}

}  // namespace tutti::cli
