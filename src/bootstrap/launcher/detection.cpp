#include "bootstrap/launcher/detection.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/machine.hpp"
#include "base/network_text.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

using LauncherKind = Launcher::Kind;

constexpr auto kLaunchers = std::to_array<Launcher>({
    {LauncherKind::tutti, "TUTTI_RANK", "TUTTI_WORLD_SIZE", "TUTTI_LOCAL_WORLD_SIZE", "LOCAL_RANK",
     "TUTTI_JOB"},
    {LauncherKind::torch, "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_RANK", "TORCHELASTIC_RUN_ID"},
    {LauncherKind::open_mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "PMIX_NAMESPACE,OMPI_MCA_ess_base_jobid,OMPI_MCA_orte_precondition_transports"},
    {LauncherKind::pmi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS,PMI_LOCAL_SIZE,PALS_LOCAL_SIZE",
     "MPI_LOCALRANKID,PMI_LOCAL_RANK,PALS_LOCAL_RANKID", "PMI_JOBID,PALS_APID,FLUX_JOB_ID,PMI_SHARED_SECRET"},
    {LauncherKind::pmi_port, "PMI_ID", "", "MPI_LOCALNRANKS", "MPI_LOCALRANKID", ""},
    {LauncherKind::pmix, "PMIX_RANK", "", "", "PALS_LOCAL_RANKID", "PMIX_NAMESPACE"},
    {LauncherKind::slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", "SLURM_LOCALID",
     "SLURM_JOB_ID,SLURM_STEP_ID"},
});

// Launchers that Tutti cannot join give these ranks and sizes.
constexpr auto kOtherRanks = std::to_array(
    {"PALS_RANKID", "ALPS_APP_PE", "FLUX_TASK_RANK", "JSM_NAMESPACE_RANK", "MV2_COMM_WORLD_RANK"});
constexpr auto kOtherSizes =
    std::to_array({"PALS_LOCAL_SIZE", "FLUX_JOB_SIZE", "JSM_NAMESPACE_SIZE", "MV2_COMM_WORLD_SIZE"});

// How many processes, from this one up through its parents, were started with the launcher's present values.
// Of two launchers, the inner one has fewer.
int generations_with(const Launcher& launcher) {
  const std::string variables = fmt::format("{},{},{}", launcher.rank, launcher.size, launcher.identity);
  int generations = 0;
  for (std::int64_t pid = getpid(); pid > 0; ++generations) {
    const std::string at_start = '\0' + read_text_file(fmt::format("/proc/{}/environ", pid));
    for (const std::string_view variable : split(variables, ',')) {
      const std::string_view value = environment(std::string(variable).c_str());
      if (!value.empty() &&
          at_start.find(fmt::format("{0}{1}={2}{0}", '\0', variable, value)) == std::string::npos)
        return generations;
    }
    pid = process_statistic(static_cast<int>(pid), ProcessField::parent).value_or(0);
  }
  return generations;
}

// Whether the launcher itself is at work, rather than a script that sets a rank and a size.
bool is_real(const Launcher& launcher) {
  return !values_of(launcher.identity).empty() || launcher.kind == LauncherKind::pmi_port ||
         (launcher.kind == LauncherKind::pmi && is_set("PMI_FD"));
}

// Slurm's daemon starts its tasks, so their parents say nothing about what ran srun.
bool is_inside(const Launcher& inner, const Launcher& outer) {
  return inner.kind != LauncherKind::slurm && generations_with(inner) < generations_with(outer);
}

// Whether a launcher that is later in the table describes this process better than the one found so far.
bool may_replace(const Launch& found, const Launcher& later) {
  const Launcher& earlier = *found.launcher;
  if (found.size.ranks > 1) return is_real(later) && is_inside(later, earlier);
  // A job of one rank is either the wrapper of another launcher, or one of many that another has started.
  if (!is_real(earlier)) return true;
  return earlier.kind == LauncherKind::tutti ? generations_with(earlier) >= generations_with(later)
                                             : is_inside(later, earlier);
}

// Open MPI and Slurm set PMIx's variables beside their own, and so does MPI_Init with no launcher.
bool is_pmix_launcher(const Launcher& launcher) {
  return !is_set("OMPI_COMM_WORLD_SIZE") && !is_set("PMI_SIZE") &&
         !environment("PMIX_NAMESPACE").starts_with("slurm.") && generations_with(launcher) > 0;
}

ChannelKind channel_of(const Launcher& launcher) {
  if (launcher.kind == LauncherKind::tutti) return ChannelKind::none;
  if (launcher.kind == LauncherKind::torch)
    return environment("TORCHELASTIC_USE_AGENT_STORE") == "True" ? ChannelKind::torch_store
                                                                 : ChannelKind::none;
  const bool speaks_pmi = launcher.kind == LauncherKind::pmi || launcher.kind == LauncherKind::pmi_port;
  if (speaks_pmi && (is_set("PMI_FD") || is_set("PMI_PORT"))) return ChannelKind::pmi;
  return environment("PMIX_RANK") == environment(launcher.rank) ? ChannelKind::pmix : ChannelKind::none;
}

// Empty if the size cannot be learnt.
std::optional<Launch> launch_of(const Launcher& launcher, const AskJobSize& ask) try {
  const ChannelKind channel = channel_of(launcher);
  if (!launcher.is_described() && channel == ChannelKind::none) return std::nullopt;
  const Launch launch{&launcher, number_in(launcher.rank, 0),
                      launcher.is_described() ? JobSize{number_in(launcher.size, 1)} : ask(channel), channel};
  if (launch.rank >= launch.size.ranks)
    fail(TUTTI_INVALID_ARGUMENT, "{} is {}; it must be below {}, which is {}", launcher.rank, launch.rank,
         launcher.is_described() ? launcher.size : "the launcher's size", launch.size.ranks);
  return launch;
} catch (const ChannelUnavailable&) {
  return std::nullopt;
}

void refuse_if_above(const std::string& variable, int most) {
  if (parse_integer(environment(variable.c_str())).value_or(0) <= most) return;
  fail(TUTTI_INVALID_ARGUMENT,
       "{0} is {1}, so this process has peers, but Tutti cannot learn the size of their job; set TUTTI_RANK "
       "and "
       "TUTTI_WORLD_SIZE, or unset {0} to run alone",
       variable, environment(variable.c_str()));
}

}  // namespace

bool Launcher::is_described() const { return is_set(rank) && is_set(size); }

bool Launcher::has_size(int ranks) const { return parse_integer(environment(size)) == ranks; }

std::span<const Launcher> launchers() { return kLaunchers; }

std::optional<Launch> find_launch(const AskJobSize& ask) {
  std::optional<Launch> found;
  for (const Launcher& launcher : kLaunchers) {
    // Batch scripts often export the size and leave the rank to the launcher.
    if (!is_set(launcher.rank) || (*launcher.size != '\0' && !is_set(launcher.size))) continue;
    if (launcher.kind == LauncherKind::pmix && !is_pmix_launcher(launcher)) continue;
    if (found && !may_replace(*found, launcher)) continue;
    const auto launch = launch_of(launcher, ask);
    if (!launch) continue;
    // `mpirun -n 1` may only be there for MPI_Init, but torchrun's world of one is the program's world.
    if (!found || launch->size.ranks > 1 || (found->size.ranks > 1 && launcher.kind == LauncherKind::torch))
      found = launch;
  }
  return found;
}

std::string require_no_peers(const std::optional<Launch>& launch) {
  // These two set all that a rank reads, so whatever else is set belongs to an outer job.
  const bool is_complete =
      launch && launch->launcher->kind <= LauncherKind::torch && is_real(*launch->launcher);
  const auto require = [&](const char* given, const char* missing, int most) {
    if (is_set(given) && !is_set(missing) &&
        (!launch || parse_integer(environment(given)).value_or(INT_MAX) > most))
      fail(TUTTI_INVALID_ARGUMENT, "{} is set; set {} too", given, missing);
  };
  // What is left from outside a job of one rank is also there in the process that started it.
  const auto is_outer = [&](const Launcher& launcher) {
    return is_complete && !is_inside(launcher, *launch->launcher);
  };
  for (const Launcher& launcher : kLaunchers) {
    if (is_set(launcher.rank) == is_set(launcher.size) || is_outer(launcher)) continue;
    require(launcher.size, launcher.rank, 1);
    if (launcher.kind == LauncherKind::tutti) require(launcher.rank, launcher.size, 0);
    refuse_if_above(launcher.rank, 0);
    if (is_set(launcher.rank)) refuse_if_above(first_set(launcher.local_size), 1);
  }
  for (const Launcher& launcher : kLaunchers) {
    // Hydra's two rows have one local size.
    if (launcher.kind == LauncherKind::pmi_port) continue;
    const bool is_own = launch && launch->launcher == &launcher;
    if (is_own || (!is_outer(launcher) && (!launcher.is_described() || launcher.has_size(1))))
      refuse_if_above(first_set(launcher.local_size), 1);
  }
  if (is_complete) return "";
  if (!is_set("RANK_SIZE")) refuse_if_above("RANK_ID", 0);
  if (!launch) require("RANK_TABLE_FILE", "RANK_ID", 0);
  if (parse_integer(environment("RANK_SIZE")).value_or(1) > 1) {
    require("RANK_SIZE", "RANK_TABLE_FILE", 1);
    require("RANK_SIZE", "RANK_ID", 1);
  }
  for (const char* variable : kOtherRanks) refuse_if_above(variable, 0);
  for (const char* variable : kOtherSizes) refuse_if_above(variable, 1);
  // A batch script has SLURM_NTASKS too, but no step with an ordinary number.
  if (!launch && is_set("SLURM_PROCID") &&
      parse_integer(environment("SLURM_STEP_ID")).value_or(INT_MAX) < INT_MAX)
    refuse_if_above("SLURM_NTASKS", 1);

  std::string rank = launch ? "" : first_set("PMI_RANK,PMI_ID,PMIX_RANK,PALS_RANKID,ALPS_APP_PE");
  // It may only be there to choose a device.
  if (!is_set("WORLD_SIZE") && parse_integer(environment("LOCAL_RANK")).value_or(0) > 0) rank = "LOCAL_RANK";
  if (rank.empty()) return "";
  return fmt::format(
      "{} is set, but Tutti cannot learn the size of that job, so this process runs alone; set TUTTI_RANK "
      "and "
      "TUTTI_WORLD_SIZE",
      rank);
}

bool is_set(const char* variable) { return !environment(variable).empty(); }

int number_in(const char* variable, int least) {
  const auto number = parse_integer(environment(variable));
  if (!number || *number < least || *number > INT_MAX)
    fail(TUTTI_INVALID_ARGUMENT, "{} is '{}'; it must be a whole number from {}", variable,
         environment(variable), least);
  return static_cast<int>(*number);
}

std::string first_set(std::string_view variables) {
  for (const std::string_view variable : split(variables, ','))
    if (is_set(std::string(variable).c_str())) return std::string(variable);
  return "";
}

std::string values_of(std::string_view variables) {
  std::string values;
  for (const std::string_view variable : split(variables, ',')) {
    const std::string_view value = environment(std::string(variable).c_str());
    if (!value.empty()) values += fmt::format("{}={} ", variable, value);
  }
  return values;
}

std::string master_endpoint() {
  if (!is_set("MASTER_ADDR") || !is_set("MASTER_PORT")) return "";
  const std::string_view host = trim(environment("MASTER_ADDR"));
  const bool needs_brackets = parse_ip(host) && host.find(':') != std::string_view::npos;
  return fmt::format("{}:{}", needs_brackets ? fmt::format("[{}]", host) : host,
                     trim(environment("MASTER_PORT")));
}

}  // namespace tutti::core
