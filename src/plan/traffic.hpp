// What one round of a plan moves, counted in pieces.
#pragma once

#include <map>
#include <vector>

#include "plan/plan.hpp"
#include "plan/topology.hpp"

namespace tutti::core {

// The work of one rank.
struct Work {
  // How many ranks do as much.
  int ranks = 1;
  // Reads and writes of the rank's own memory.
  int local = 0;
  // Reads of lines that another core wrote last, and those of them that come from a core with the same cache,
  // or from another node.
  int pulled = 0;
  int pulled_within_cache = 0;
  int pulled_across_nodes = 0;
  // Writes to cells whose lines another core holds, and those of them that lie on another node.
  int pushed = 0;
  int pushed_across_nodes = 0;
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
  // Between the nodes of the busiest host, and between its sockets.
  int across_nodes = 0;
  int across_sockets = 0;
  bool sends_partial_sums = false;
};

struct Load {
  int blocks;
  bool is_partial = false;
};

// Blocks on their way to or from a peer.
struct Passage {
  // From 0.
  int phase;
  int peer;
  Load load;
  // How many ranks of the host move as much at once, if they are not counted themselves.
  int crowd = 1;
  // They are staged on their reader's node.
  bool is_pushed = false;
};

// Who holds a cell's lines when it is written.
enum class Lines : std::uint8_t { foreign, read_last, written_back };

// Adds up the traffic, one rank after the other.
class Tally {
 public:
  // The topology must outlive this.
  Tally(const Topology& topology, Route route, int phases, int widening);

  // It stands for `ranks`. If only some are counted, each `is_sample` of a host of its own.
  void begin(int rank, int ranks = 1, bool is_sample = false);
  void touch(Load load) { work().local += pieces(load); }
  void sum(int blocks) { work().summed += blocks; }
  void expose(int blocks) { work().exposed += blocks; }
  void stage(Load load, Lines lines);
  void send(const Passage& passage);
  void receive(const Passage& passage);
  // For a phase that uses the network, though perhaps on no rank that is counted.
  void note_exchange(int phase) { exchanges_[phase]; }

  Traffic finish() &&;

 private:
  Work& work() { return traffic_.by_rank.back(); }
  int pieces(Load load) const { return load.blocks * (load.is_partial ? widening_ : 1); }
  void use_network(const Passage& passage, int direction);
  void end_rank();

  const Topology& topology_;
  const int phases_;
  const int widening_;
  int rank_ = 0;
  int host_ = 0;
  Traffic traffic_;
  std::map<int, Exchange> exchanges_;
  // By phase, host and direction.
  std::map<std::array<int, 3>, int> wires_;
  // By host.
  std::map<int, int> across_nodes_;
  std::map<int, int> across_sockets_;
  // By phase and rank.
  std::map<std::pair<int, int>, int> pulled_;
  // Of the latest rank: a phase, a direction and a peer.
  std::vector<std::int64_t> messages_;
};

}  // namespace tutti::core
