// Where ranks outnumber processors, a wait costs what its context switches cost. A rank that yields to one
// that is waiting too only gets its processor back later, so ranks tell each other where they run and what
// they wait for.
#pragma once

#include <span>
#include <vector>

#include "shm/segment.hpp"

namespace tutti::core {

class CoreMates {
 public:
  // `neighbours` share memory with `rank`.
  CoreMates(const Segment& segment, int rank, std::span<const int> neighbours);

  // This rank waits for the stamp `awaited` from `blocker`. The answer is only a hint. It is yes if no rank
  // of the communicator is known to share the processor, since then others may.
  bool could_go_on(int blocker, std::uint64_t awaited);

 private:
  struct Neighbour {
    int rank;
    const Whereabouts* whereabouts;
  };

  Whereabouts& own_;
  std::vector<Neighbour> neighbours_;
};

}  // namespace tutti::core
