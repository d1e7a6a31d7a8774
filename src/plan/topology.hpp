#pragma once

#include <algorithm>
#include <cstddef>

#include "base/machine.hpp"
#include "base/numbers.hpp"
#include "plan/cluster.hpp"
#include "plan/staging.hpp"

namespace tutti::core {

// The facts that all ranks agree on when a communicator is made. Selection reads no others.
struct Topology {
  Cluster cluster;
  // False if even the ranks of one host talk over the network.
  bool shares_memory = true;
  // How many of the ranks could run at once if every machine were as full as the fullest.
  int processors = 1;
  CacheSizes caches{};
  std::size_t staging_bytes = 0;
  // All hosts are one machine, so the network has no wire.
  bool one_machine = true;
  // That any rank has for its long copies and sums.
  int fewest_threads = 1;
  bool is_on_devices = false;

  int ranks() const { return cluster.ranks(); }
  bool crowded() const { return ranks() > processors; }
  bool networked() const { return shares_memory ? cluster.hosts().size() > 1 : ranks() > 1; }
  // What the ranks of a host can count on. A mesh reports the cache of all its cores, whoever fills it.
  std::size_t usable_shared_cache() const {
    if (!caches.is_one_mesh()) return caches.shared;
    const std::size_t cores = one_machine ? processors : divide_up(processors, cluster.hosts().size());
    return std::min(caches.shared, 16 * kMiB * cores);
  }
  // Whether the two can read each other's staging.
  bool near(int a, int b) const {
    return a == b || (shares_memory && cluster.host_of(a) == cluster.host_of(b));
  }
  // All ranks near `rank`, itself included.
  std::vector<int> neighbours(int rank) const {
    return shares_memory ? cluster.host_mates(rank) : std::vector{rank};
  }

  // The same ranks with their staging on GPUs. A flag takes microseconds there, in which time a
  // megabyte could move, so pieces fill their slots, and those are larger.
  Topology on_devices() const {
    Topology devices = *this;
    devices.is_on_devices = true;
    devices.processors = ranks();
    devices.staging_bytes = std::min(8 * staging_bytes, 768 * kMiB);
    devices.caches = {4 * kGiB, 4 * kGiB};
    return devices;
  }
  // A rank may have a few more spares than the pieces were sized for.
  std::size_t spare_bytes_on_devices() const { return 2 * share_of_staging(on_devices().staging_bytes); }
};

}  // namespace tutti::core
