#include "select/cost_model.hpp"

#include <algorithm>

#include "select/machine_model.hpp"

namespace tutti::core {
namespace {

// Nanoseconds, fitted on AMD EPYC. Time goes into cache lines changing owner, not into bytes copied.
constexpr double kLineTransfer = 90;
// Loads of several flags overlap, so each one costs less than a transfer.
constexpr double kFlagRead = 20;
constexpr double kContextSwitch = 1600;

// Nanoseconds per byte.
constexpr double kLocal = 0.012;
constexpr double kPull = 0.05;
// The other core's copy has to be invalidated first.
constexpr double kPush = 0.06;
constexpr double kReclaim = 0.02;
// Fitted on a Xeon, where a store stalls on a line that has only just arrived. Misses to memory hide that.
constexpr double kWriteBackOnMesh = 0.04;

// What each end of a message spends in the kernel, and then per byte.
constexpr double kMessage = 2000;
constexpr double kSocketCopy = 0.15;

struct Wire {
  double latency;
  double per_byte;
};
constexpr Wire kLoopback{1500, 0};

// `bytes` is what one piece of a plan moves over all rounds.
double time_on_the_wire(const Traffic& traffic, double rounds, double bytes, const Wire& wire) {
  double time = 0;
  for (const Exchange& exchange : traffic.exchanges)
    time += rounds * wire.latency +
            bytes * std::max(0.0, exchange.wire * wire.per_byte - exchange.overlapping * kPull);
  return time;
}

}  // namespace

double estimate_nanoseconds(const Outline& outline, const Traffic& traffic, const Geometry& geometry,
                            const Topology& topology) {
  const auto rounds = static_cast<double>(geometry.rounds());
  const auto bytes = static_cast<double>(geometry.block_bytes) / outline.pieces;
  // Where ranks share cores, some peers have written on the reader's own core.
  const double pull = topology.crowded() ? kPull - (kPull - kLocal) / topology.processors : kPull;
  const bool stalls = topology.caches.is_one_mesh() && !topology.crowded() && !geometry.beyond_cache;
  double busiest = 0;
  double total = 0;
  int exposed = 0;
  for (const Work& work : traffic.by_rank) {
    const double per_byte = work.local * kLocal + work.pulled * pull + work.pushed * kPush +
                            work.reclaimed * kReclaim + (stalls ? work.written_back * kWriteBackOnMesh : 0) +
                            work.networked * kSocketCopy;
    const double time = rounds * (work.pulled * kFlagRead + work.messages * kMessage) + bytes * per_byte;
    busiest = std::max(busiest, time);
    total += time;
    exposed = std::max(exposed, work.exposed);
  }
  // The program's next write to a buffer that a peer has cached is a push, and overlaps with nothing.
  const double sharing = std::max(1.0, static_cast<double>(topology.ranks()) / topology.processors);
  const double aftermath = geometry.beyond_cache ? 0 : bytes * exposed * kPush * sharing;

  // Data outside the flag's line can be asked for only once the flag has arrived.
  const double switching = topology.crowded() ? kContextSwitch * sharing : 0;
  const double hop = kLineTransfer * (outline.route == Route::line ? 1 : 2) + switching;
  Wire wire = topology.one_machine ? kLoopback : Wire{kEthernet.latency, kEthernet.per_byte};
  wire.latency += switching;
  // Ranks first tell each other where in their windows the buffers lie.
  const double hops = rounds * traffic.hops + (outline.route == Route::window ? 1 : 0);
  return hops * hop + std::max(busiest, total / topology.processors) + aftermath +
         time_on_the_wire(traffic, rounds, bytes, wire);
}

}  // namespace tutti::core
