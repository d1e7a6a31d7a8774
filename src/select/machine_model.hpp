// What a machine and its links cost, for the selector and the simulator alike.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tutti::core {

// Whether the cores of a host share a cache. Only a running job can tell, and on a virtual machine it
// changes.
enum class Distance : std::uint8_t { near, far };

// Nanoseconds, or nanoseconds per byte. The defaults are fitted on AMD EPYC, and decide the built-in choices.
// `tutti tune` fits them anew for the simulator only: a table's "auto" means the built-in choice that was
// timed.
struct MachineModel {
  // Entering a call, and by how much the ranks miss each other as they leave a barrier.
  double call = 340;
  double step = 8;
  // From a post until the peer sees it.
  double flag = 70;
  // The first line of a block that another core has written.
  double miss = 90;
  double context_switch = 1600;
  // At each end of a socket.
  double message = 3600;
  double wire = 1000;

  double local_byte = 0.012;
  // What comes on top for buffers beyond the core's cache, and beyond the shared one.
  double shared_cache_byte = 0.013;
  double memory_byte = 0.05;
  // Reading what another core wrote, and writing what another core holds.
  double pull_byte = 0.05;
  double push_byte = 0.06;
  double socket_byte = 0.15;
  double wire_byte = 0.01;

  // The simulator does not tell these cases apart, so they are not fitted and no table holds them.
  // Reading one of several flags, whose loads overlap.
  double overlapped_flag = 20;
  // Reading what a core with the same cache wrote.
  double near_pull_byte = 0.015;
  // Writing lines that this core has read last.
  double reclaim_byte = 0.02;
  // Widening and narrowing an operand of fp8.
  double fp8_byte = 0.1;
  // On a Xeon, a store stalls on a line that has only just arrived. Misses to memory hide that.
  double mesh_write_back_byte = 0.04;

  // Assumed, not fitted: reading from another NUMA node, and writing there with cached and with streaming
  // stores. All ranks of a host share the links between its nodes.
  double node_pull_byte = 0.1;
  double node_push_byte = 0.16;
  double node_stream_byte = 0.07;
  double node_link_byte = 0.01;
  double node_flag = 60;
  // Assumed too. The link between sockets is narrow, and the program needs it as well.
  double socket_link_byte = 0.04;
};

constexpr MachineModel built_in_costs(Distance distance) {
  MachineModel model;
  if (distance == Distance::far) return model;
  model.call = 105;
  model.flag = 28;
  model.miss = 21;
  model.pull_byte = model.near_pull_byte;
  model.push_byte = 0.027;
  return model;
}

// For ranks whose staging lies on GPUs, where the nodes and caches of the processors do not count.
constexpr MachineModel gpu_costs() {
  MachineModel model;
  // Measured on an H100, where a hop takes two misses.
  model.miss = 3500;
  model.local_byte = model.reclaim_byte = 0.0004;
  // Assumed: NVLink at 330 GB/s.
  model.pull_byte = model.near_pull_byte = model.node_pull_byte = 0.003;
  model.push_byte = model.node_push_byte = model.node_stream_byte = 0.003;
  model.fp8_byte = 0.003;
  model.node_link_byte = model.socket_link_byte = model.node_flag = 0;
  return model;
}

struct Parameter {
  std::string_view name;
  double MachineModel::*field;
};

inline constexpr auto kParameters = std::to_array<Parameter>({
    {"call_ns", &MachineModel::call},
    {"step_ns", &MachineModel::step},
    {"flag_ns", &MachineModel::flag},
    {"miss_ns", &MachineModel::miss},
    {"context_switch_ns", &MachineModel::context_switch},
    {"message_ns", &MachineModel::message},
    {"wire_ns", &MachineModel::wire},
    {"local_ns_per_byte", &MachineModel::local_byte},
    {"shared_cache_ns_per_byte", &MachineModel::shared_cache_byte},
    {"memory_ns_per_byte", &MachineModel::memory_byte},
    {"pull_ns_per_byte", &MachineModel::pull_byte},
    {"push_ns_per_byte", &MachineModel::push_byte},
    {"socket_ns_per_byte", &MachineModel::socket_byte},
    {"wire_ns_per_byte", &MachineModel::wire_byte},
});

// Over TCP the processors copy every byte. With RDMA they only post the message.
enum class LinkKind : std::uint8_t { shm, tcp, rdma };

struct LinkModel {
  LinkKind kind;
  double latency;
  double per_byte;
};

// Assumed, not fitted: TCP through a switch at 25 Gbit/s.
inline constexpr LinkModel kEthernet{LinkKind::tcp, 20'000, 0.32};

// What is left open comes from the machine's model.
struct Links {
  std::optional<LinkModel> between_ranks;
  // Each host has one such link in each direction, which its ranks share.
  std::optional<LinkModel> between_hosts;
  // The same for each pod and its hosts.
  std::optional<LinkModel> between_pods;
};

}  // namespace tutti::core
