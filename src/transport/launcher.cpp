#include "transport/launcher.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "transport/local_socket.hpp"

namespace tutti::core {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
  // Where set, it shows whether the job spans hosts.
  const char* local_size;
  // Comma-separated variables that tell jobs apart.
  std::string_view identity;
};

// Inner launchers come first: torchrun is often started by mpirun, and both by srun.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"TUTTI_RANK", "TUTTI_WORLD_SIZE", "TUTTI_WORLD_SIZE", "TUTTI_JOB"},
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE",
     "MASTER_ADDR,MASTER_PORT,TORCHELASTIC_RUN_ID,TORCHELASTIC_RESTART_COUNT"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "PMIX_NAMESPACE,OMPI_MCA_ess_base_jobid,OMPI_MCA_orte_precondition_transports"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", ""},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", "SLURM_JOB_ID,SLURM_STEP_ID"},
});

int number_in(const char* variable) {
  const auto number = parse_integer(environment(variable));
  if (!number || *number < 0 || *number > INT_MAX)
    fail(TUTTI_INVALID_ARGUMENT, "{} is '{}'; it must be a whole number from 0", variable,
         environment(variable));
  return static_cast<int>(*number);
}

void require_one_host(const char* variable, int expected) {
  if (!environment(variable).empty() && number_in(variable) != expected)
    fail(TUTTI_UNSUPPORTED, "{} is {}, so the job spans hosts; this release needs all ranks on one host",
         variable, environment(variable));
}

// A PMI launcher made the other end of PMI_FD, which finds it even through wrapper scripts.
std::string launching_process() {
  const auto socket = parse_integer(environment("PMI_FD"));
  const auto peer = socket ? peer_credentials(static_cast<int>(*socket)) : std::nullopt;
  const int pid = peer ? peer->pid : getppid();
  return fmt::format("process {} {}", pid, process_statistic(pid, ProcessField::start_time).value_or(0));
}

std::string job_of(const Launcher& launcher) {
  std::string job;
  for (const std::string_view variable : split(launcher.identity, ',')) {
    const std::string_view value = environment(std::string(variable).c_str());
    if (!value.empty()) job += fmt::format("{}={} ", variable, value);
  }
  return fmt::format("user {} {}", geteuid(), job.empty() ? launching_process() : job);
}

}  // namespace

Placement placement_from_environment(const Settings& /*settings*/) {
  Placement found;
  const Launcher* incomplete = nullptr;
  for (const Launcher& launcher : kLaunchers) {
    if (environment(launcher.size).empty()) continue;
    // Batch scripts often export the size and leave the rank to the launcher.
    if (environment(launcher.rank).empty()) {
      incomplete = &launcher;
      continue;
    }
    found.rank = number_in(launcher.rank);
    found.ranks = number_in(launcher.size);
    found.job = job_of(launcher);
    if (found.rank >= found.ranks)
      fail(TUTTI_INVALID_ARGUMENT, "{} is {}; it must be below {}, which is {}", launcher.rank, found.rank,
           launcher.size, found.ranks);
    // A job of one rank may only be the wrapper of another launcher.
    if (found.ranks == 1) continue;
    require_one_host(launcher.local_size, found.ranks);
    if (environment(launcher.local_size).empty()) require_one_host("SLURM_STEP_NUM_NODES", 1);
    return found;
  }
  if (found.job.empty() && incomplete != nullptr)
    fail(TUTTI_INVALID_ARGUMENT, "{} is set; set {} too", incomplete->size, incomplete->rank);
  if (found.job.empty() && !environment("TUTTI_RANK").empty())
    fail(TUTTI_INVALID_ARGUMENT, "TUTTI_RANK is set; set TUTTI_WORLD_SIZE too");
  return found;
}

}  // namespace tutti::core
