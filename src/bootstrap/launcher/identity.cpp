#include "bootstrap/launcher/identity.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/machine.hpp"
#include "base/text.hpp"
#include "bootstrap/launcher/pmi.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view kOtherBatchJobs = "PBS_JOBID,LSB_JOBID";

// Hydra's variables name no job, but each of its proxies is told where the one mpiexec listens.
std::string hydra_control_port(int proxy) {
  const std::string command = read_text_file(fmt::format("/proc/{}/cmdline", proxy));
  const auto words = split(command, '\0');
  const auto flag = std::ranges::find(words, "--control-port");
  return words.end() - flag >= 2 ? fmt::format("mpiexec {} ", flag[1]) : "";
}

// The socket finds the launcher even through wrapper scripts. Once MPI_Finalize has closed it, Hydra's proxy
// can still be told among the parents.
std::optional<int> launching_pmi_process() {
  if (const auto server = pmi_server_process()) return server;
  if (!is_set("PMI_FD")) return std::nullopt;
  for (int pid = getppid(); pid > 0;
       pid = static_cast<int>(process_statistic(pid, ProcessField::parent).value_or(0)))
    if (!hydra_control_port(pid).empty()) return pid;
  return std::nullopt;
}

void add_launcher(JobIdentity& identity, const Launcher& launcher) {
  identity.global += values_of(launcher.identity);
  if (launcher.kind == Launcher::Kind::pmi_port) identity.local += values_of("PMI_PORT");
  // Hydra may have inherited PMI_JOBID. Only it sets MPI_LOCALNRANKS.
  if (launcher.kind != Launcher::Kind::pmi || (is_set("PMI_JOBID") && !is_set("MPI_LOCALNRANKS"))) return;
  if (const auto server = launching_pmi_process()) {
    identity.global += hydra_control_port(*server);
    identity.local += describe_process(*server);
  }
}

bool is_named_by_user(const Settings& settings) {
  return is_set("TUTTI_JOB") ||
         (!settings.token.empty() && !settings.meeting.empty() && !settings.is_from_alias("TUTTI_MEETING"));
}

// torchrun calls every job "none" unless it is given a name, but its store then keeps them apart. A run id
// that no agent has set may be the same for all runs of a script.
bool has_own_name(const JobIdentity& identity, bool is_from_torch) {
  if (is_from_torch && !is_set("TORCHELASTIC_USE_AGENT_STORE")) return false;
  if (is_from_torch && environment("TORCHELASTIC_RUN_ID") == "none")
    return environment("TORCHELASTIC_USE_AGENT_STORE") == "True";
  return !identity.global.empty();
}

}  // namespace

JobIdentity identify_job(const Launcher* launcher, int rank, int ranks, bool is_on_one_host,
                         const Settings& settings) {
  JobIdentity identity;
  const auto is_from = [&](Launcher::Kind kind) { return launcher != nullptr && launcher->kind == kind; };
  if (launcher != nullptr) add_launcher(identity, *launcher);
  const bool is_named = is_named_by_user(settings) || has_own_name(identity, is_from(Launcher::Kind::torch));
  // Under Slurm, Open MPI's ranks inherit a step's variables on some hosts only.
  const bool ignores_others = !identity.global.empty() && is_from(Launcher::Kind::open_mpi);
  if (is_from(Launcher::Kind::torch)) identity.global += values_of("MASTER_PORT");
  identity.is_distinct = !identity.global.empty() || !identity.local.empty();

  // Other launchers count where the whole job lies within one of theirs.
  for (const Launcher& other : launchers()) {
    if (&other == launcher || other.kind <= Launcher::Kind::torch || ignores_others) continue;
    if (other.has_size(ranks)) {
      add_launcher(identity, other);
      identity.is_distinct |=
          parse_integer(environment(other.rank)) == rank && !values_of(other.identity).empty();
    } else if (!is_named && other.kind == Launcher::Kind::slurm) {
      // A job may well have one step on each host.
      identity.global += values_of(is_on_one_host || !is_set(other.size) ? other.identity : "SLURM_JOB_ID");
    } else if (!is_named && is_on_one_host && other.is_described()) {
      add_launcher(identity, other);
    }
  }
  if (!is_named) identity.global += values_of(kOtherBatchJobs);
  if (!is_named_by_user(settings) && !ignores_others)
    identity.origin = batch_job() + values_of("SLURM_STEP_ID");
  // It makes no job distinct, since a wrapper's is the same for all that it starts.
  identity.global += values_of("TUTTI_JOB");
  return identity;
}

std::string batch_job() { return values_of("SLURM_JOB_ID") + values_of(kOtherBatchJobs); }

std::string name_of_job(const Settings& settings) {
  return is_named_by_user(settings) ? values_of("TUTTI_JOB") : batch_job();
}

std::string describe_process(int pid) {
  return fmt::format("process {} {} ", pid, process_statistic(pid, ProcessField::start_time).value_or(0));
}

}  // namespace tutti::core
