// What tells a job from the others that run beside it, when no launcher's channel gives it a random secret.
#pragma once

#include "bootstrap/launcher/detection.hpp"

namespace tutti::core {

struct JobIdentity {
  // Equal on all hosts.
  std::string global;
  // Equal on the ranks of one host.
  std::string local;
  // False if other jobs of this user may well have the same.
  bool is_distinct = false;
};

// `launcher` is null for the ranks of a table.
JobIdentity identify_job(const Launcher* launcher, int rank, int ranks, bool is_on_one_host);

// "process 812 4711", which tells it from those that have its id later.
std::string describe_process(int pid);

}  // namespace tutti::core
