// One rank's way to the ranks that it shares no memory with.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "transport/fabric.hpp"
#include "transport/gossip.hpp"
#include "transport/invitation.hpp"

namespace tutti::core {

// A forked child must never destroy one.
class Network final : public Switchboard::Client {
 public:
  // Starts to listen, and adds the contacts to the rank's card.
  Network(const Membership& membership, const Invitation& invitation, const Settings& settings);
  ~Network() override;

  // Once all ranks have joined.
  Gossip& start_gossip(const Cluster& cluster);
  void spread_news() {
    if (gossip_) gossip_->spread();
  }

  // In place of gossip, for a rank whose start-up has failed. Call it until the rank leaves.
  void tell_callers(const Error& verdict);

  Link& link(int peer, Lane lane) { return carrier().link(peer, lane); }
  // Why peers cannot connect to this rank, if they cannot.
  std::optional<Error> trouble() const { return tcp_.trouble(); }
  // Where it listens. The interface may have gone down since.
  const Frontage& frontage() const { return frontage_; }
  bool uses_fabric() const { return fabric_ != nullptr; }
  // "tcp"
  std::string describe() const;

  // Only a fabric needs to be kept moving.
  bool watch(std::vector<pollfd>& /*watched*/) override { return uses_fabric(); }
  void attend() override { fabric_->progress(); }
  bool may_exit(Seconds waited) override;

 private:
  Carrier& carrier() { return fabric_ ? static_cast<Carrier&>(*fabric_) : tcp_; }
  bool needs_nothing(int peer, bool exiting) const;

  const Membership& membership_;
  Seconds timeout_;
  Frontage frontage_;
  TcpCarrier tcp_;
  std::unique_ptr<Fabric> fabric_;
  std::optional<Gossip> gossip_;
  std::set<int> told_callers_;
  std::optional<Switchboard::Subscription> subscription_;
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
