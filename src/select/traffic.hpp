// What one round of a plan moves, counted in pieces.
#pragma once

#include <vector>

#include "plan/lowering.hpp"

namespace tutti::core {

// The work of one rank.
struct Work {
  // Reads and writes of the rank's own memory.
  int local = 0;
  // Reads of lines that another core wrote last.
  int pulled = 0;
  // Writes to cells whose lines another core holds.
  int pushed = 0;
  // Writes to cells whose lines this core has read last.
  int reclaimed = 0;
  // Those of them that the same step reads.
  int written_back = 0;
  // Blocks of this rank's buffers that peers read where they lie.
  int exposed = 0;
  // Operands of reductions, unless they are partial sums.
  int summed = 0;
  // Copies into and out of sockets.
  int networked = 0;
  // Sends and receives, however many pieces each holds.
  int messages = 0;
};

// A phase that uses the network.
struct Exchange {
  // Through the busiest host's interface, in its busier direction.
  int wire = 0;
  // What the busiest rank does meanwhile with data that is already on its host.
  int overlapping = 0;
};

struct Traffic {
  // The longest chain of flags.
  int hops = 0;
  std::vector<Exchange> exchanges;
  std::vector<Work> by_rank;
};

// A partial sum counts as `widening` pieces.
Traffic traffic_of(const Lowering& lowering, int widening);

}  // namespace tutti::core
