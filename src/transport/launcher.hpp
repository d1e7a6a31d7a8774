// Reads a process's place in its job from the variables that launchers set.
#pragma once

#include <string>

#include "base/settings.hpp"

namespace tutti::core {

struct Placement {
  int rank = 0;
  int ranks = 1;
  // Equal on the ranks of this job, and different for other jobs. Empty with no launcher.
  std::string job;
  // False also where the launcher does not say.
  bool spans_hosts = false;
  // "host:port". Empty if the ranks are to meet on this host.
  std::string meeting;
  // The variables that gave the meeting.
  std::string meeting_source;
  // Labels, or empty.
  std::string host;
  std::string pod;
};

// One rank alone if no launcher is found.
Placement placement_from_environment(const Settings& settings);

}  // namespace tutti::core
