// The ranks that one `tutti run` starts, and the variables that tell each who it is.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/run/run.hpp"
#include "plan/cluster.hpp"

namespace tutti::cli {

struct RankVariables {
  int rank;
  std::map<std::string, std::string> variables;
};

// Refuses a shape that contradicts itself.
core::Cluster cluster_of(const JobShape& shape);

// `port` and the one after it are free on this machine.
std::vector<RankVariables> variables_of_ranks(const JobShape& shape, int port);

}  // namespace tutti::cli
