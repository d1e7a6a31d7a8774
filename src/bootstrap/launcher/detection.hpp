// Finds the launcher that started this process as a rank, among all whose variables it has inherited.
#pragma once

#include <span>

#include "bootstrap/launcher/channel.hpp"

namespace tutti::core {

// Lists of variables are comma-separated.
struct Launcher {
  enum class Kind : std::uint8_t { tutti, torch, open_mpi, pmi, pmi_port, pmix, slurm };

  // Whether its variables give both a rank and a size.
  bool is_described() const;
  // Whether it has started as many processes as the job has ranks.
  bool has_size(int ranks) const;

  Kind kind;
  const char* rank;
  // Empty if only its channel knows the size.
  const char* size;
  // The first that is set counts.
  std::string_view local_size;
  std::string_view local_rank;
  // These tell jobs apart, and are equal on all hosts.
  std::string_view identity;
};

// Inner launchers come first: torchrun is often started by mpirun, and both by srun.
std::span<const Launcher> launchers();

struct Launch {
  const Launcher* launcher;
  int rank;
  JobSize size;
  ChannelKind channel;
};

using AskJobSize = std::function<JobSize(ChannelKind)>;

// Empty with no launcher.
std::optional<Launch> find_launch(const AskJobSize& ask);

// For a process that would run alone. Refuses if the variables show that it has peers. Returns a warning if
// they leave that open.
std::string require_no_peers(const std::optional<Launch>& launch);

bool is_set(const char* variable);
int number_in(const char* variable, int least);
// Empty if none is set.
std::string first_set(std::string_view variables);
// "A=1 B=2 ", for those that are set.
std::string values_of(std::string_view variables);
// MASTER_ADDR and MASTER_PORT as "host:port", which may be malformed. Empty unless both are set.
std::string master_endpoint();

}  // namespace tutti::core
