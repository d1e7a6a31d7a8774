// One rank's membership of a segment: its sign of life, and the failure that all ranks share.
#pragma once

#include "shm/roster.hpp"

namespace tutti::core {

// Returns whether it was lower.
bool raise(Counter& counter, std::uint64_t value);

// The first error published is the one that every rank reports. Returns that one.
Error publish_shared_error(const Segment& segment, const Error& error);

class Membership : public Roster {
 public:
  // Fills in the peer info's host, caches and domains.
  Membership(Segment place, const PeerInfo& peer_info);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  int rank() const { return rank_; }
  bool inherited() const { return mark_.inherited(); }

  // Counts this rank among those that have joined.
  void announce() const;

  // Once all ranks have joined. This rank's region goes on its own NUMA node, whoever touches it first.
  void take_region();
  void leave(Presence how) const;
  void note_departure(int rank, Presence how, bool settled) const;
  // For errors outside any call. It fails the communicator.
  void publish_failure(const Error& error) const {
    publish_shared_error(segment(),
                         {error.status(), fmt::format("{} failed: {}", name(rank_), error.what())});
  }
  // For a timeout that fails this communicator.
  void blame(int rank) const { report(member(rank).blamed_until, UINT64_MAX); }
  // For one that does not. A rank that goes on to take part in a collective has come back.
  void blame_while_absent(int rank) const;
  // Asks for the wait records of a distant rank, for the next few dozen pings. Returns whether that is news.
  bool watch(int rank) const;
  // Tells the overlay to look at the distant ranks again.
  void note_change() const { segment().header().changes.fetch_add(1, std::memory_order_acq_rel); }
  // The process of `rank` has ended.
  void note_end(int rank) const;

  // Finds the ranks whose process has ended. The ranks share this duty, so it is cheap to call often.
  void probe_peers() const {
    if (segment().header().peer_probes.is_due()) probe_peers_now();
  }
  void probe_peers_now() const;

  // A rank that left in good order may have done so because another failed, so that one is named first.
  std::string fate_with_cause(int rank) const;

 private:
  void report(Counter& counter, std::uint64_t value) const {
    if (raise(counter, value)) note_change();
  }
  std::uint64_t liveness_name(int rank) const { return mix(segment().header().nonce, rank); }

  int rank_;
  ProcessMark mark_;
  // The kernel frees this socket's name when the process ends, however it ends.
  Descriptor liveness_socket_;
};

}  // namespace tutti::core
