// What a segment says about its ranks. It need not be a member, and changes nothing.
#pragma once

#include <optional>
#include <string>

#include "base/error.hpp"
#include "shm/segment.hpp"

namespace tutti::core {

std::optional<Error> read_shared_error(const Segment& segment);

class Roster {
 public:
  explicit Roster(Segment segment) : segment_(std::move(segment)) {}

  const Segment& segment() const { return segment_; }
  int ranks() const { return segment_.ranks(); }
  Member& member(int rank) const { return segment_.member(rank); }
  // Equal on all hosts, once all ranks have joined.
  std::uint64_t identity() const { return peer_info(0).host; }

  const Vocabulary& words() const { return segment_.words(); }
  bool is_named() const;
  // "communicator 3fa2b1", or with a name and in torch's words `group "3" (mesh_tp)`.
  std::string title() const;

  // Of a rank that has joined.
  const PeerInfo& peer_info(int rank) const { return member(rank).peer_info; }
  bool is_elsewhere(int rank) const { return peer_info(rank).host != segment_.header().nonce; }
  int world_rank(int rank) const {
    return peer_info(rank).world_rank == TUTTI_NO_RANK ? rank : static_cast<int>(peer_info(rank).world_rank);
  }

  Presence presence(int rank) const { return member(rank).presence.load(std::memory_order_acquire); }
  bool is_gone(int rank) const { return presence(rank) > Presence::present; }
  bool has_ended(int rank) const { return member(rank).ended.load(std::memory_order_acquire); }
  bool is_blamed(int rank) const {
    const std::uint64_t until = member(rank).blamed_until.load(std::memory_order_acquire);
    return until != 0 && segment_.rank_state(rank).calls.load(std::memory_order_acquire) < until;
  }
  bool is_watched(int rank) const {
    return member(rank).watched_until.load(std::memory_order_acquire) >
           segment_.header().ping.load(std::memory_order_acquire);
  }
  bool has_failed(int rank) const {
    return presence(rank) == Presence::vanished || presence(rank) == Presence::aborted;
  }
  // Whether it is gone and its state is final. Of a host that has vanished whole, nothing so exact is known.
  bool is_settled(int rank) const {
    return is_gone(rank) && (!is_elsewhere(rank) || member(rank).settled.load(std::memory_order_acquire));
  }
  // By a signal or a debugger. Only the processes of this host show it.
  bool is_stopped(int rank) const;

  // Empty unless the rank is held up at present.
  std::optional<WaitRecord> wait_of(int rank) const;
  // " [first cause: ...]" if the rank has just had an error elsewhere, or else nothing.
  std::string first_cause(int rank) const;

  // "rank 3 (pid 812)", or with several hosts "rank 3 (pid 812 on b)"
  std::string name(int rank) const;
  // The same, or "ranks 1, 3", or "ranks 1, 3 (world rank 2, world rank 6)".
  std::string name(std::span<const int> ranks) const;
  // "rank 3 (pid 812) was killed or crashed", for a rank that is gone.
  std::string fate(int rank) const;

 protected:
  void map_regions() { segment_.map_regions(); }

 private:
  Segment segment_;
};

// What an error's text gives as its first cause, or else all of it.
std::string_view first_cause_in(std::string_view error);

// "3fa2b1", for a Roster::identity.
std::string short_identity(std::uint64_t identity);

}  // namespace tutti::core
