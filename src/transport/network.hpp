// One rank's way to the ranks that it shares no memory with.
#pragma once

#include <memory>
#include <optional>

#include "transport/fabric.hpp"
#include "transport/gossip.hpp"
#include "transport/invitation.hpp"

namespace tutti::core {

// A forked child must never destroy one.
class Network {
 public:
  // Starts to listen, and adds the contacts to the rank's card.
  Network(const Membership& membership, const Invitation& invitation, const Settings& settings);

  // Once all ranks have joined.
  Gossip& start_gossip(const Cluster& cluster) {
    return gossip_.emplace(membership_, cluster, tcp_, fabric_.get());
  }
  void spread_news() {
    if (gossip_) gossip_->spread();
  }

  Link& link(int peer, Lane lane) { return fabric_ ? fabric_->link(peer, lane) : tcp_.link(peer, lane); }
  // "tcp"
  std::string describe() const;

 private:
  const Membership& membership_;
  TcpCarrier tcp_;
  std::unique_ptr<Fabric> fabric_;
  std::optional<Gossip> gossip_;
};

// A rank's place in a communicator.
class Seat {
 public:
  explicit Seat(std::unique_ptr<Membership> member) : membership(std::move(member)) {}
  Seat(Seat&&) = default;
  Seat& operator=(Seat&&) = delete;
  ~Seat() {
    if (membership && membership->inherited()) static_cast<void>(network.release());
  }

  std::unique_ptr<Membership> membership;
  Topology topology;
  // Null if all ranks share memory.
  std::unique_ptr<Network> network;
};

}  // namespace tutti::core
