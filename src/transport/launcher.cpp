#include "transport/launcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/network_text.hpp"
#include "base/text.hpp"
#include "transport/local_socket.hpp"
#include "transport/rank_table.hpp"

namespace tutti::core {
namespace {

constexpr std::uint16_t kHcclBasePort = 60000;

struct Launcher {
  const char* rank;
  const char* size;
  // Where set, it shows whether the job spans hosts.
  const char* local_size;
  const char* local_rank;
  // Comma-separated variables that tell jobs apart, and are equal on all hosts.
  std::string_view identity;
  // More that do so, but may differ between hosts.
  std::string_view local_identity;
};

// Inner launchers come first: torchrun is often started by mpirun, and both by srun.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"TUTTI_RANK", "TUTTI_WORLD_SIZE", "TUTTI_LOCAL_WORLD_SIZE", "LOCAL_RANK", "TUTTI_JOB", ""},
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_RANK", "TORCHELASTIC_RUN_ID",
     "MASTER_ADDR,MASTER_PORT,TORCHELASTIC_RESTART_COUNT"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "PMIX_NAMESPACE,OMPI_MCA_ess_base_jobid,OMPI_MCA_orte_precondition_transports", ""},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "MPI_LOCALRANKID", "", ""},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", "SLURM_LOCALID", "SLURM_JOB_ID,SLURM_STEP_ID", ""},
});

enum class Extent : std::uint8_t { unknown, one_host, many_hosts };

struct Reach {
  Extent extent = Extent::unknown;
  // Completes "..., so the job spans hosts".
  std::string evidence{};
};

bool is_set(const char* variable) { return !environment(variable).empty(); }

int number_in(const char* variable, int least) {
  const auto number = parse_integer(environment(variable));
  if (!number || *number < least || *number > INT_MAX)
    fail(TUTTI_INVALID_ARGUMENT, "{} is '{}'; it must be a whole number from {}", variable,
         environment(variable), least);
  return static_cast<int>(*number);
}

Reach reach_of(const Launcher& launcher, int ranks) {
  if (ranks == 1) return {Extent::one_host};
  if (is_set(launcher.local_size)) {
    const int local = number_in(launcher.local_size, 1);
    return {local < ranks ? Extent::many_hosts : Extent::one_host,
            fmt::format("{} is {} of {} ranks", launcher.local_size, local, ranks)};
  }
  // Slurm's count of nodes describes this job only if its tasks are these ranks.
  if (!is_set("SLURM_STEP_NUM_NODES")) return {};
  if (is_set("SLURM_STEP_NUM_TASKS") && number_in("SLURM_STEP_NUM_TASKS", 1) != ranks) return {};
  const int nodes = number_in("SLURM_STEP_NUM_NODES", 1);
  return {nodes > 1 ? Extent::many_hosts : Extent::one_host,
          fmt::format("SLURM_STEP_NUM_NODES is {}", nodes)};
}

// The port above MASTER_PORT, since torchrun's agent holds that one.
void meet_at_master(Placement& placement) {
  if (!is_set("MASTER_ADDR") || !is_set("MASTER_PORT")) return;
  const int port = parse_port(environment("MASTER_PORT")).value_or(kLastPort);
  if (port == kLastPort)
    fail(TUTTI_INVALID_ARGUMENT,
         "MASTER_PORT is '{}'; it must be from 1 to {}, since Tutti meets one port above",
         environment("MASTER_PORT"), kLastPort - 1);
  const std::string host(trim(environment("MASTER_ADDR")));
  const auto next_port = static_cast<std::uint16_t>(port + 1);
  placement.meeting =
      parse_ip(host) ? Endpoint{host, next_port}.describe() : fmt::format("{}:{}", host, next_port);
  placement.meeting_source = "MASTER_ADDR and MASTER_PORT + 1";
  if (!parse_endpoint(placement.meeting))
    fail(TUTTI_INVALID_ARGUMENT, "MASTER_ADDR is '{}'; it must be a host's name or address, without a port",
         host);
}

// A PMI launcher made the other end of PMI_FD, which finds it even through wrapper scripts.
std::string launching_process() {
  const auto socket = parse_integer(environment("PMI_FD"));
  const auto peer = socket ? peer_credentials(static_cast<int>(*socket)) : std::nullopt;
  const int pid = peer ? peer->pid : getppid();
  return fmt::format("process {} {}", pid, process_statistic(pid, ProcessField::start_time).value_or(0));
}

std::string values_of(std::string_view variables) {
  std::string values;
  for (const std::string_view variable : split(variables, ',')) {
    const std::string_view value = environment(std::string(variable).c_str());
    if (!value.empty()) values += fmt::format("{}={} ", variable, value);
  }
  return values;
}

// Each host may spell the meeting's host in its own way, so only the port takes part.
std::string job_of(const Placement& placement, const std::string& identity,
                   const std::string& local_identity) {
  if (const auto meeting = parse_endpoint(placement.meeting))
    return fmt::format("port {} {}", meeting->port, identity);
  const std::string known = identity + local_identity;
  return fmt::format("user {} {}", geteuid(), known.empty() ? launching_process() : known);
}

Placement from_settings(const Settings& settings) {
  Placement placement;
  placement.meeting = settings.meeting;
  if (!settings.meeting.empty()) placement.meeting_source = settings.source_of("TUTTI_MEETING");
  placement.host = settings.host;
  placement.pod = settings.pod;
  return placement;
}

[[noreturn]] void refuse_without_meeting(std::string_view evidence, std::string_view alternative) {
  fail(TUTTI_INVALID_ARGUMENT,
       "{}, so the job spans hosts; on all of them set TUTTI_MEETING to HOST:PORT, with rank 0's host and a "
       "free port{}",
       evidence, alternative);
}

Placement from_launcher(const Launcher& launcher, const Settings& settings) {
  Placement placement = from_settings(settings);
  placement.rank = number_in(launcher.rank, 0);
  placement.ranks = number_in(launcher.size, 1);
  if (placement.rank >= placement.ranks)
    fail(TUTTI_INVALID_ARGUMENT, "{} is {}; it must be below {}, which is {}", launcher.rank, placement.rank,
         launcher.size, placement.ranks);
  const Reach reach = reach_of(launcher, placement.ranks);
  placement.spans_hosts = reach.extent == Extent::many_hosts;
  // Only queries use these, so a strange value is no reason to refuse the job.
  const auto stated = [&](const char* variable) {
    const std::int64_t number = parse_integer(environment(variable)).value_or(TUTTI_NO_RANK);
    return number >= 0 && number <= placement.ranks ? static_cast<int>(number) : TUTTI_NO_RANK;
  };
  placement.local_rank = stated(launcher.local_rank);
  placement.local_ranks = stated(launcher.local_size);
  placement.is_on_one_host = reach.extent == Extent::one_host && settings.host.empty();
  if (placement.meeting.empty() && reach.extent != Extent::one_host) meet_at_master(placement);
  if (placement.meeting.empty() && placement.spans_hosts)
    refuse_without_meeting(reach.evidence, ", or set MASTER_ADDR and MASTER_PORT");
  placement.job = job_of(placement, values_of(launcher.identity), values_of(launcher.local_identity));
  return placement;
}

// The two sources name what gave the table and the rank.
Placement place_in(const RankTable& table, const std::string& source, int rank, std::string_view rank_source,
                   const Settings& settings) {
  Placement placement = from_settings(settings);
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
  if (placement.meeting.empty() && placement.spans_hosts) {
    const TableRank& first = table.ranks.front();
    if (first.host_ip.empty())
      refuse_without_meeting(source + " lists several servers",
                             fmt::format(", or give the server '{}' a host_ip", first.server));
    const std::uint16_t base_port = settings.ports.first != 0 ? settings.ports.first : kHcclBasePort;
    placement.meeting = Endpoint{first.host_ip, first.host_port.value_or(base_port)}.describe();
    placement.meeting_source = source;
  }
  placement.job = job_of(placement, fmt::format("table {:016x}", table.hash), "");
  return placement;
}

Placement from_rank_table(const Settings& settings) {
  const RankTable table = read_rank_table(std::string(environment("RANK_TABLE_FILE")), "RANK_TABLE_FILE");
  if (is_set("RANK_SIZE") && number_in("RANK_SIZE", 1) != std::ssize(table.ranks))
    fail(TUTTI_INVALID_ARGUMENT, "RANK_SIZE is {}; it must be {}, the number of ranks in RANK_TABLE_FILE",
         environment("RANK_SIZE"), table.ranks.size());
  return place_in(table, "RANK_TABLE_FILE", number_in("RANK_ID", 0), "RANK_ID", settings);
}

// A rank that ran alone in such a job would give wrong sums without a word.
void refuse_half_described_job() {
  const auto require = [](const char* given, const char* missing) {
    if (is_set(given)) fail(TUTTI_INVALID_ARGUMENT, "{} is set; set {} too", given, missing);
  };
  for (const Launcher& launcher : kLaunchers) require(launcher.size, launcher.rank);
  require("TUTTI_RANK", "TUTTI_WORLD_SIZE");
  require("RANK_TABLE_FILE", "RANK_ID");
  if (parse_integer(environment("RANK_SIZE")).value_or(1) > 1) require("RANK_SIZE", "RANK_TABLE_FILE");
}

}  // namespace

int Placement::first_on_host_of(int peer) const {
  if (!servers.empty()) return static_cast<int>(std::ranges::find(servers, servers[peer]) - servers.begin());
  return is_on_one_host || ranks == 1 ? 0 : TUTTI_NO_RANK;
}

Placement placement_from_rank_table(const std::string& file, int rank, const Settings& settings) {
  return place_in(read_rank_table(file, "the rank table"), "the rank table", rank, "the rank", settings);
}

Placement placement_from_environment(const Settings& settings) {
  std::optional<Placement> found;
  // A script that loops over a table's ranks is itself often started by mpirun or srun.
  if (is_set("RANK_TABLE_FILE") && is_set("RANK_ID")) found = from_rank_table(settings);
  for (const Launcher& launcher : kLaunchers) {
    // A job of one rank may only be the wrapper of another launcher.
    if (found && found->ranks > 1) break;
    // Batch scripts often export the size and leave the rank to the launcher.
    if (is_set(launcher.size) && is_set(launcher.rank)) found = from_launcher(launcher, settings);
  }
  if (found) return *found;
  refuse_half_described_job();
  return from_settings(settings);
}

}  // namespace tutti::core
