// A subcommand that measures either joins its launcher's job, or starts itself on each rank.
#pragma once

#include "commands.hpp"
#include "plan/cluster.hpp"

namespace tutti::cli {

inline constexpr int kDefaultRanks = 2;

class OwnRanks {
 public:
  // `unless_told` ranks are started if neither the options nor a launcher give a number.
  OwnRanks(const MeasuringJob& job, int unless_told = kDefaultRanks);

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
