#pragma once

#include <sched.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/domains.hpp"

namespace tutti::core {

struct CacheSizes {
  std::size_t per_core;
  std::size_t shared;
  // As on a Xeon: all cores reach the shared cache and each other slowly, but always sooner than memory.
  // A word, since it travels between hosts as bytes.
  std::size_t mesh = 0;

  bool is_one_mesh() const { return mesh != 0; }
};

// What hwloc knows of a machine, in plain bytes, so that one rank can ask for its whole host.
struct MachineMap {
  // Of a rank that may run on the `allowed` processors. On a synthetic machine it poses as bound to its even
  // share.
  Domains domains_of(const cpu_set_t& allowed, int rank, int ranks) const;

  // Of the first processor.
  CacheSizes caches;
  bool has_several_nodes = false;
  // How many a synthetic machine has. The real one has none.
  int posed_processors = 0;
  // By the kernel's number, or on a synthetic machine in hwloc's order.
  std::array<Domains, CPU_SETSIZE> processors{};
};

// A process asks hwloc once.
const MachineMap& machine_map();
inline CacheSizes cache_sizes() { return machine_map().caches; }

// Pages of `memory` that are touched from now on come from that node, while it has any. It is only a hint.
void prefer_node(std::span<std::byte> memory, int node);

// With swap.
std::size_t host_memory_bytes();

// The processors that the calling thread may run on.
cpu_set_t allowed_processors();

struct ProcessorQuota {
  // How many processors' worth of time is allowed; infinity if unlimited.
  double processors;
  // The control group that sets this limit. Equal for the processes of one machine that share it.
  std::uint64_t group;
};

// The tightest among this process's control groups. `root` is prepended to every path that is read.
ProcessorQuota processor_quota(const std::string& root = "");

// Positions in /proc/PID/stat, counted from the field after the command's name.
enum class ProcessField : std::uint8_t { parent = 1, start_time = 19 };

// Empty if the process is gone.
std::optional<std::int64_t> process_statistic(int pid, ProcessField field);

enum class ProcessState : std::uint8_t { unseen, running, stopped };

// The start time tells the process from one that has its id later, or in another namespace.
ProcessState process_state(int pid, std::int64_t start_time);

}  // namespace tutti::core
