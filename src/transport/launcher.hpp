// Reads a process's place in its job from the variables that launchers set.
#pragma once

#include <string>

namespace tutti::core {

struct Placement {
  int rank = 0;
  int ranks = 1;
  // Equal on the ranks of this job, and different for any other job on the host. Empty with no launcher.
  std::string job;
};

// One rank alone if no launcher is found.
Placement placement_from_environment();

}  // namespace tutti::core
