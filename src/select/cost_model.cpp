#include "select/cost_model.hpp"

#include <algorithm>

namespace tutti::core {

double estimate_nanoseconds(const Outline& outline, const Traffic& traffic, const Geometry& geometry,
                            const Topology& topology, tutti_type type, Distance distance) {
  // Staged plans are chosen before anyone knows the distance, so it counts only in what tells them from
  // windows.
  const MachineModel model = topology.is_on_devices ? gpu_costs() : MachineModel();
  const double convert = kTypes[type].integer || kTypes[type].size > 1 ? 0 : model.fp8_byte;
  const auto rounds = static_cast<double>(geometry.rounds());
  const auto bytes = static_cast<double>(geometry.block_bytes) / outline.pieces;
  // Where ranks share cores, some peers have written on the reader's own core.
  const double pull = topology.crowded()
                          ? model.pull_byte - (model.pull_byte - model.local_byte) / topology.processors
                          : model.pull_byte;
  const bool stalls = topology.caches.is_one_mesh() && !topology.crowded() && !geometry.beyond_cache;
  double busiest = 0;
  double total = 0;
  int exposed = 0;
  for (const Work& work : traffic.by_rank) {
    const double by_distance =
        work.pulled_within_cache * (model.near_pull_byte - pull) +
        work.pulled_across_nodes * (model.node_pull_byte - pull) +
        work.pushed_across_nodes *
            ((geometry.streams_to_far_peers ? model.node_stream_byte : model.node_push_byte) -
             model.push_byte);
    const double per_byte = work.local * model.local_byte + work.pulled * pull +
                            work.pushed * model.push_byte + work.reclaimed * model.reclaim_byte +
                            (stalls ? work.written_back * model.mesh_write_back_byte : 0) +
                            work.summed * convert + work.networked * model.socket_byte + by_distance;
    const double per_round = work.pulled * model.overlapped_flag +
                             work.pulled_across_nodes * model.node_flag + work.networked * model.step +
                             work.messages * model.message;
    const double time = rounds * per_round + bytes * per_byte;
    busiest = std::max(busiest, time);
    total += time * work.ranks;
    exposed = std::max(exposed, work.exposed);
  }
  // The program's next write to a buffer that a peer has cached is a push, and overlaps with nothing.
  const double sharing = std::max(1.0, static_cast<double>(topology.ranks()) / topology.processors);
  const bool is_uncached = geometry.beyond_cache || (distance == Distance::near && geometry.backwards);
  const double next_write = is_uncached ? 0 : bytes * exposed * model.push_byte * sharing;

  // Data outside the flag's line can be asked for only once the flag has arrived.
  const double switching = topology.crowded() ? model.context_switch * sharing : 0;
  const bool spills = outline.everyone_hears_everyone && !topology.crowded() &&
                      geometry.cell_bytes * outline.cells > kLinePayload - kCacheLine;
  // A flag's second line comes from its writer anew, where cells are swapped.
  const double misses = outline.route != Route::line ? 2 : spills ? 2.5 : 1;
  const double hop = model.miss * misses + switching;
  // Loopback has no wire for bytes to queue on.
  const LinkModel link = topology.one_machine ? LinkModel{LinkKind::tcp, model.wire, 0} : kEthernet;
  double on_the_wire = 0;
  for (const Exchange& exchange : traffic.exchanges)
    on_the_wire +=
        rounds * (link.latency + switching) +
        bytes * std::max(0.0, exchange.wire * link.per_byte - exchange.overlapping * model.pull_byte);
  // Ranks first tell each other where in their windows the buffers lie.
  const double hops = rounds * traffic.hops + (outline.route == Route::window ? 1 : 0);
  return hops * hop +
         std::max(
             {busiest, total / topology.processors, bytes * traffic.across_nodes * model.node_link_byte}) +
         bytes * traffic.across_sockets * model.socket_link_byte + next_write + on_the_wire;
}

}  // namespace tutti::core
