// Finds the communicators of this user's processes, through the descriptors that they hold.
#pragma once

#include <vector>

#include "shm/roster.hpp"

namespace tutti::cli {

struct LiveSegment {
  // The rank's process is gone, and none of its peers has looked yet.
  bool has_died_unnoticed(int rank) const;

  core::Roster roster;
  std::vector<int> holders;
};

struct LiveSegments {
  // The oldest process's come first.
  std::vector<LiveSegment> segments;
  int of_other_releases = 0;
};

LiveSegments find_live_segments();

}  // namespace tutti::cli
