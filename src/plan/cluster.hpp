// Which ranks share a host, and which hosts share a pod.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace tutti::core {

// The checker and the simulator take more ranks than a communicator can have. A clock for each has this
// square.
inline constexpr int kMostSimulatedRanks = 8192;

using Groups = std::vector<std::vector<int>>;

class Cluster {
 public:
  // One host.
  explicit Cluster(int ranks = 1);
  // By rank. Equal keys mean the same host or pod, and a host is in the pod of its lowest rank.
  Cluster(std::span<const std::uint64_t> host_keys, std::span<const std::uint64_t> pod_keys);
  // "3+1" is two hosts, "4x2" is four hosts of two ranks, and "/" separates pods.
  static Cluster parse(std::string_view text, int most_ranks = kMaxRanks);

  int ranks() const { return ranks_; }
  // The ranks of each host. Hosts are ordered by their lowest rank.
  const Groups& hosts() const { return hosts_; }
  // The hosts of each pod.
  const Groups& pods() const { return pods_; }

  int host_of(int rank) const { return host_of_[rank]; }
  int pod_of(int rank) const { return pod_of_[host_of(rank)]; }
  const std::vector<int>& host_mates(int rank) const { return hosts_[host_of(rank)]; }
  int local_rank(int rank) const;

  // As parse() reads it.
  std::string describe() const;

 private:
  int ranks_;
  std::vector<int> host_of_;
  std::vector<int> pod_of_;
  Groups hosts_;
  Groups pods_;
};

}  // namespace tutti::core
