// Reads a process's place in its job from the variables that launchers set.
#pragma once

#include <string>
#include <vector>

#include "base/settings.hpp"
#include "bootstrap/launcher/detection.hpp"

namespace tutti::core {

struct Placement {
  // The lowest rank on each rank's host, or TUTTI_NO_RANK if the launcher does not say.
  std::vector<int> firsts_on_hosts() const;

  int rank = 0;
  int ranks = 1;
  // Where the launcher says so.
  int local_rank = TUTTI_NO_RANK;
  int local_ranks = TUTTI_NO_RANK;
  // Equal on the ranks of this job, and different for other jobs. Empty with no launcher.
  std::string job;
  // Where the launcher does not say how far the job reaches: what the ranks of one host have in common.
  std::string origin;
  // Both are false where the launcher does not say.
  bool spans_hosts = false;
  bool is_on_one_host = false;
  // From a rank table: each rank's server.
  std::vector<std::string> servers;
  // Carries a random secret and the meeting's address. The next four fields serve if it cannot be had.
  ChannelKind channel = ChannelKind::none;
  // "host:port". Empty if the ranks are to meet on this host.
  std::string meeting;
  // How many of the following ports rank 0 tries if that one is taken.
  int spare_ports = 0;
  // The variables that gave the meeting.
  std::string meeting_source;
  // The error for a job that needs a meeting and has none.
  std::string lack_of_meeting;
  // A malformed variable that a job on one host can do without.
  std::string ignored;
  // For a process that runs alone, and perhaps should not.
  std::string warning;
  // Labels, or empty.
  std::string host;
  std::string pod;
};

// One rank alone if no launcher is found.
Placement placement_from_environment(const Settings& settings);
// `ask` stands in for the launchers' channels.
Placement placement_from_environment(const Settings& settings, const AskJobSize& ask);
Placement placement_from_rank_table(const std::string& file, int rank, const Settings& settings);

}  // namespace tutti::core
