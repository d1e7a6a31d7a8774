// A subcommand that measures either joins its launcher's job, or starts itself on each rank.
#pragma once

#include "cli/run/run.hpp"
#include "plan/cluster.hpp"

namespace tutti::cli {

inline constexpr int kDefaultRanks = 2;

// The ranks of a subcommand that measures.
struct MeasuringJob {
  JobShape shape;
  // Set in the ranks that it starts, which get `arguments` again.
  bool launched = false;
  std::vector<std::string> arguments;
};

class SelfLauncher {
 public:
  // `default_ranks` ranks are started if neither the options nor a launcher give a number.
  SelfLauncher(const MeasuringJob& job, int default_ranks = kDefaultRanks);

  bool is_rank() const { return is_rank_; }
  int ranks() const { return ranks_; }
  // Those that are known to share this machine.
  int ranks_here() const { return ranks_here_; }
  // Whether this process, or one that it starts, is rank 0.
  bool writes_files() const { return writes_files_; }
  int launch(const char* subcommand) const;

 private:
  MeasuringJob job_;
  bool is_rank_;
  int ranks_;
  int ranks_here_;
  bool writes_files_;
};

}  // namespace tutti::cli
