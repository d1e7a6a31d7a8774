// What a rank tells the others about itself when a communicator is made.
#pragma once

#include <sched.h>

#include <array>
#include <span>

#include "net/routes.hpp"
#include "net/secret.hpp"
#include "net/tcp/socket.hpp"
#include "net/transport.hpp"
#include "plan/topology.hpp"

namespace tutti::core {

struct PeerInfo {
  // A rank that listens everywhere is on this host, or else its peer info would name the address that it came
  // from.
  Address connect_address() const {
    return is_wildcard(address) ? Address::loopback(AF_INET, address.port) : address;
  }

  // For one that has come over the network.
  void require_sound(int ranks) const;

  int rank;
  int pid;
  // Of a rank in a sub-communicator, or else TUTTI_NO_RANK.
  std::int64_t world_rank;
  // With the pid, it tells the process from those of other namespaces.
  std::int64_t start_time;
  // The namespace in which the pid counts.
  std::uint64_t process_space;
  // Equal for the ranks that share a process, a segment, a pod and a kernel.
  std::uint64_t process;
  std::uint64_t host;
  std::uint64_t pod;
  std::uint64_t machine;
  std::array<char, 32> host_name;
  std::array<char, 32> nickname;

  cpu_set_t processors;
  double processor_quota;
  std::uint64_t quota_group;
  // Below 1 if this rank is known to share its processor, even with ranks of other communicators.
  double share_of_processor;
  CacheSizes caches;
  Domains domains;
  // For its long copies and sums. If this is 0, it has one for each free processor, up to the second.
  std::uint8_t threads;
  std::uint8_t most_threads;

  // Random, and known only to those who get the roster. A caller needs it beside the job's secret, which
  // may be one that can be guessed.
  Secret key;

  // Only where the network may be needed.
  std::uint64_t realm;
  Address address;
  TransportAddress transport_address;
  RailOffer rails;
};

// All but the host and the contacts.
PeerInfo describe_self(int rank, const Settings& settings);

// `peer_infos` are by rank. Their contacts are not read, since a rank may still be writing one that nobody
// will need.
Topology topology_of(std::span<const PeerInfo* const> peer_infos, const Settings& settings);

// By rank.
std::vector<int> threads_of(std::span<const PeerInfo* const> peer_infos);

}  // namespace tutti::core
