// What tells a job from the others that run beside it, when no launcher's channel gives it a random secret.
#pragma once

#include "base/settings.hpp"
#include "bootstrap/launcher/detection.hpp"

namespace tutti::core {

struct JobIdentity {
  // Equal on all hosts.
  std::string global;
  // Equal on the ranks of one host.
  std::string local;
  // Tells apart the jobs of one host, but may differ within a job that spans hosts.
  std::string origin;
  // False if other jobs of this user may well have the same.
  bool is_distinct = false;
};

// `launcher` is null for the ranks of a table.
JobIdentity identify_job(const Launcher* launcher, int rank, int ranks, bool is_on_one_host,
                         const Settings& settings);

// The ids of the batch job that this process runs in.
std::string batch_job();
// For ranks that have no launcher in common, but an address which other jobs may have too.
std::string name_of_job(const Settings& settings);

// "process 812 4711", which tells it from those that have its id later.
std::string describe_process(int pid);

}  // namespace tutti::core
