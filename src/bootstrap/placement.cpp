#include "bootstrap/placement.hpp"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "base/error.hpp"
#include "base/network_text.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "bootstrap/launcher/identity.hpp"
#include "bootstrap/rank_table.hpp"
#include "net/secret.hpp"

namespace tutti::core {
namespace {

constexpr std::uint16_t kHcclBasePort = 60000;
// Nobody has promised that a port is free, unless the user has named it for the meeting.
constexpr int kSparePorts = 3;
// Below the range from which the kernel picks ports for outgoing connections.
constexpr PortRange kSlurmPorts{20000, 28999};
constexpr Seconds kLongestSizeQuery{30};

enum class Extent : std::uint8_t { unknown, one_host, many_hosts };

struct Reach {
  Extent extent = Extent::unknown;
  // Completes "..., so the job spans hosts".
  std::string evidence{};
};

Reach reach_of(const Launch& launch, const Settings& settings) {
  const int ranks = launch.size.ranks;
  const auto by_local_size = [&](std::string_view source, int local) {
    return Reach{local < ranks ? Extent::many_hosts : Extent::one_host,
                 fmt::format("{} is {} of {} ranks", source, local, ranks)};
  };
  if (ranks == 1) return {Extent::one_host};
  if (const std::string variable = first_set(launch.launcher->local_size); !variable.empty())
    return by_local_size(variable, number_in(variable.c_str(), 1));
  if (launch.size.local_ranks > 0) return by_local_size("the launcher's local size", launch.size.local_ranks);
  // A script may have copied the rank and the size from an outer launcher.
  for (const Launcher& outer : launchers())
    if (outer.kind > launch.launcher->kind && outer.has_size(ranks) && settings.host.empty() &&
        parse_integer(environment(first_set(outer.local_size).c_str())) == ranks)
      return {Extent::one_host};
  // Slurm's count of nodes describes this job only if its tasks are these ranks.
  if (!is_set("SLURM_STEP_NUM_NODES")) return {};
  if (is_set("SLURM_STEP_NUM_TASKS") && number_in("SLURM_STEP_NUM_TASKS", 1) != ranks) return {};
  const int nodes = number_in("SLURM_STEP_NUM_NODES", 1);
  return {nodes > 1 ? Extent::many_hosts : Extent::one_host,
          fmt::format("SLURM_STEP_NUM_NODES is {}", nodes)};
}

void meet_at(Placement& placement, std::string endpoint, std::string source, int spare_ports) {
  placement.spare_ports =
      std::min(spare_ports, kLastPort - parse_endpoint(endpoint).value_or(Endpoint{}).port);
  placement.meeting = std::move(endpoint);
  placement.meeting_source = std::move(source);
}

// NCCL_COMM_ID may be left from another job, so it serves only where nothing else does.
void meet_at_setting(Placement& placement, const Settings& settings, bool takes_alias) {
  if (placement.meeting.empty() && !settings.meeting.empty() &&
      (takes_alias || !settings.is_from_alias("TUTTI_MEETING")))
    meet_at(placement, settings.meeting, settings.source_of("TUTTI_MEETING"), 0);
}

// Returns what is wrong with the variables, if anything is.
std::string meet_at_master(Placement& placement) {
  const std::string endpoint = master_endpoint();
  if (!placement.meeting.empty() || endpoint.empty()) return "";
  if (!parse_port(trim(environment("MASTER_PORT"))))
    return fmt::format("MASTER_PORT is '{}'; it must be from 1 to {}", environment("MASTER_PORT"), kLastPort);
  if (!parse_endpoint(endpoint))
    return fmt::format("MASTER_ADDR is '{}'; it must be a host's name or address, without a port",
                       environment("MASTER_ADDR"));
  meet_at(placement, endpoint, "MASTER_ADDR and MASTER_PORT", kSparePorts);
  return "";
}

// "r[1-2]n[03,07],b" gives "r1n03".
std::string first_host_in(std::string_view list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] == '[') {
      host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
      at = std::min(list.find(']', at), list.size());
    } else {
      host += list[at];
    }
  }
  return host;
}

// Slurm puts a step's first task on its first node.
void meet_at_first_node(Placement& placement) {
  if (!placement.meeting.empty() || !launchers().back().has_size(placement.ranks)) return;
  const std::uint64_t hash = Secret::from_text(values_of(launchers().back().identity)).sign("port");
  const Endpoint endpoint{
      first_host_in(environment("SLURM_STEP_NODELIST")),
      static_cast<std::uint16_t>(kSlurmPorts.first + hash % (kSlurmPorts.last - kSlurmPorts.first))};
  if (parse_endpoint(endpoint.describe()))
    meet_at(placement, endpoint.describe(), "SLURM_STEP_NODELIST", kSparePorts);
}

// Each host may spell the meeting's host in its own way, so only the port takes part.
std::string job_of(const Placement& placement, const JobIdentity& identity, bool is_on_one_host) {
  if (const auto meeting = parse_endpoint(placement.meeting))
    return fmt::format("port {} {}{}", meeting->port, identity.global, is_on_one_host ? identity.local : "");
  return fmt::format("user {} {}{}", geteuid(), identity.global, identity.local);
}

Placement labelled(const Settings& settings) {
  Placement placement;
  placement.host = settings.host;
  placement.pod = settings.pod;
  return placement;
}

std::string lack_of_meeting(std::string_view evidence, std::string_view alternative) {
  return fmt::format(
      "{}, so the job spans hosts; on all of them set TUTTI_MEETING to HOST:PORT, with rank 0's host and a "
      "free port{}",
      evidence, alternative);
}

void choose_meeting(Placement& placement, const Launch& launch, const Reach& reach,
                    const Settings& settings) {
  // Ranks with labels may pose as several hosts, whatever their launcher says.
  if (!placement.meeting.empty() || placement.is_on_one_host || placement.ranks == 1) return;
  placement.channel = launch.channel;
  const std::string fault = reach.extent == Extent::one_host ? "" : meet_at_master(placement);
  // An MPI launcher fails a rank that has used its channel and ends with _exit, so a given address wins.
  if (!placement.meeting.empty() && launch.channel != ChannelKind::torch_store)
    placement.channel = ChannelKind::none;
  meet_at_setting(placement, settings, true);
  if (launch.launcher->kind > Launcher::Kind::open_mpi) meet_at_first_node(placement);
  if (!placement.meeting.empty()) return;
  if (!placement.spans_hosts)
    placement.ignored = fault;
  else
    placement.lack_of_meeting =
        fault.empty() ? lack_of_meeting(reach.evidence, ", or set MASTER_ADDR and MASTER_PORT") : fault;
  if (placement.spans_hosts && placement.channel == ChannelKind::none)
    throw Error(TUTTI_INVALID_ARGUMENT, placement.lack_of_meeting);
}

Placement from_launch(const Launch& launch, const Settings& settings) {
  const Launcher& launcher = *launch.launcher;
  Placement placement = labelled(settings);
  meet_at_setting(placement, settings, false);
  placement.rank = launch.rank;
  placement.ranks = launch.size.ranks;
  const Reach reach = reach_of(launch, settings);
  const bool is_on_one_host = reach.extent == Extent::one_host;
  placement.spans_hosts = reach.extent == Extent::many_hosts;
  placement.is_on_one_host = is_on_one_host && settings.host.empty();
  // Only queries use these, so a strange value is no reason to refuse the job.
  const auto stated = [&](std::string_view variables, int otherwise) {
    const std::int64_t number = parse_integer(environment(first_set(variables).c_str())).value_or(otherwise);
    return number >= 0 && number <= placement.ranks ? static_cast<int>(number) : TUTTI_NO_RANK;
  };
  placement.local_rank = stated(launcher.local_rank, TUTTI_NO_RANK);
  placement.local_ranks = stated(launcher.local_size, launch.size.local_ranks);
  choose_meeting(placement, launch, reach, settings);

  JobIdentity identity = identify_job(&launcher, placement.rank, placement.ranks, is_on_one_host, settings);
  if (placement.meeting.empty() || placement.meeting_source == "NCCL_COMM_ID") {
    const std::string more =
        launcher.kind == Launcher::Kind::torch ? values_of("MASTER_ADDR,TORCHELASTIC_RESTART_COUNT") : "";
    const std::string starter = identity.is_distinct || !more.empty() ? more : describe_process(getppid());
    (placement.meeting.empty() ? identity.local : identity.origin) += starter;
  }
  if (reach.extent == Extent::unknown && settings.host.empty() && !placement.meeting.empty())
    placement.origin = identity.origin;
  placement.job = job_of(placement, identity, is_on_one_host);
  return placement;
}

void meet_at_first_server(Placement& placement, const TableRank& first, const std::string& source,
                          const Settings& settings) {
  if (!placement.meeting.empty()) return;
  if (first.host_ip.empty()) {
    meet_at_setting(placement, settings, true);
    if (!placement.meeting.empty()) return;
    throw Error(TUTTI_INVALID_ARGUMENT,
                lack_of_meeting(source + " lists several servers",
                                fmt::format(", or give the server '{}' a host_ip", first.server)));
  }
  const PortRange ports = first.host_port             ? PortRange{*first.host_port, *first.host_port}
                          : settings.ports.first != 0 ? settings.ports
                                                      : PortRange{kHcclBasePort, kLastPort};
  meet_at(placement, Endpoint{first.host_ip, ports.first}.describe(), source,
          std::min(kSparePorts, ports.last - ports.first));
}

// The two sources name what gave the table and the rank.
Placement place_in(const RankTable& table, const std::string& source, int rank, std::string_view rank_source,
                   const Settings& settings) {
  Placement placement = labelled(settings);
  // The ranks of one server need no address, unless they pose as several hosts.
  const bool needs_meeting = table.spans_servers() || !settings.host.empty();
  if (needs_meeting) meet_at_setting(placement, settings, false);
  placement.rank = rank;
  placement.ranks = static_cast<int>(table.ranks.size());
  if (rank < 0 || rank >= placement.ranks)
    fail(TUTTI_INVALID_ARGUMENT, "{} is {}; it must be below {}, the number of ranks in {}", rank_source,
         rank, placement.ranks, source);
  if (placement.host.empty())
    for (const TableRank& entry : table.ranks) placement.servers.push_back(entry.server);
  if (placement.host.empty()) placement.host = table.ranks[placement.rank].server;
  if (placement.pod.empty()) placement.pod = table.ranks[placement.rank].pod;

  placement.spans_hosts = table.spans_servers();
  if (placement.spans_hosts) meet_at_first_server(placement, table.ranks.front(), source, settings);
  if (needs_meeting) meet_at_setting(placement, settings, true);
  JobIdentity identity = identify_job(nullptr, rank, placement.ranks, !placement.spans_hosts, settings);
  identity.global += fmt::format("table {:016x} ", table.hash);
  placement.job = job_of(placement, identity, !placement.spans_hosts);
  return placement;
}

Placement from_rank_table(const Settings& settings) {
  const RankTable table = read_rank_table(std::string(environment("RANK_TABLE_FILE")), "RANK_TABLE_FILE");
  if (is_set("RANK_SIZE") && number_in("RANK_SIZE", 1) != std::ssize(table.ranks))
    fail(TUTTI_INVALID_ARGUMENT, "RANK_SIZE is {}; it must be {}, the number of ranks in RANK_TABLE_FILE",
         environment("RANK_SIZE"), table.ranks.size());
  return place_in(table, "RANK_TABLE_FILE", number_in("RANK_ID", 0), "RANK_ID", settings);
}

}  // namespace

std::vector<int> Placement::firsts_on_hosts() const {
  std::vector firsts(std::min(ranks, kMaxRanks), is_on_one_host || ranks == 1 ? 0 : TUTTI_NO_RANK);
  std::map<std::string_view, int> by_server;
  for (int peer = 0; peer < std::ssize(servers); ++peer)
    firsts[peer] = by_server.try_emplace(servers[peer], peer).first->second;
  return firsts;
}

Placement placement_from_rank_table(const std::string& file, int rank, const Settings& settings) {
  return place_in(read_rank_table(file, "the rank table"), "the rank table", rank, "the rank", settings);
}

Placement placement_from_environment(const Settings& settings, const AskJobSize& ask) {
  // A script that loops over a table's ranks is itself often started by mpirun or srun.
  const auto by_table = is_set("RANK_TABLE_FILE") && is_set("RANK_ID")
                            ? std::optional(from_rank_table(settings))
                            : std::nullopt;
  if (by_table && by_table->ranks > 1) return *by_table;
  const auto launch = find_launch(ask);
  Placement placement = launch ? from_launch(*launch, settings) : by_table.value_or(labelled(settings));
  if (placement.ranks == 1 && !by_table) placement.warning = require_no_peers(launch);
  return placement;
}

Placement placement_from_environment(const Settings& settings) {
  return placement_from_environment(settings, [&](ChannelKind kind) {
    return ask_job_size(kind, std::min(settings.connect_timeout, kLongestSizeQuery));
  });
}

}  // namespace tutti::core
