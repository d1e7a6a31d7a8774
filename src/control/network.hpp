// One rank's way to the ranks that it shares no memory with.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "control/overlay.hpp"
#include "net/fabric.hpp"

namespace tutti::core {

// A forked child must never destroy one.
class Network final : public Switchboard::Client {
 public:
  // Starts to listen, and adds the contacts to the rank's card.
  Network(const Membership& membership, const Secret& secret, const Frontage& frontage,
          const Settings& settings);

  // Once all ranks have joined.
  Gossip& start_gossip(const Cluster& cluster);
  void spread_news() {
    if (gossip_) gossip_->spread();
  }

  // In place of gossip, for a rank whose start-up has failed. Call it until the rank leaves.
  void tell_callers(const Error& verdict);

  Link& link(int peer, Lane lane) { return carrier().link(peer, lane); }
  // Returns the peers whose hosts lack some of what was written for them, and asks those hosts to take it.
  // Any thread may call it.
  std::vector<int> flush();
  // Why peers cannot connect to this rank, if they cannot.
  std::optional<Error> trouble() const { return tcp_.trouble(); }
  // Where it listens. The interface may have gone down since.
  const Frontage& frontage() const { return frontage_; }
  bool uses_fabric() const { return fabric_ != nullptr; }
  // "tcp"
  std::string describe() const;

  bool watch(std::vector<pollfd>& watched) override;
  void attend() override {
    if (fabric_) fabric_->progress();
  }

 private:
  Carrier& carrier() { return fabric_ ? static_cast<Carrier&>(*fabric_) : tcp_; }

  const Membership& membership_;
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

  std::unique_ptr<Membership> membership;
  Topology topology;
  // Null if all ranks share memory.
  std::unique_ptr<Network> network;
};

}  // namespace tutti::core
