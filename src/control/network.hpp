// One rank's links to the ranks that it shares no memory with.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "base/thread_pool.hpp"
#include "control/overlay.hpp"

namespace tutti::core {

// A forked child must never destroy one.
class Network final : public EventLoop::Client {
 public:
  // Starts to listen, and adds the addresses to the rank's peer info.
  Network(const Membership& membership, const Secret& secret, const ListenSpec& listen_spec,
          const Settings& settings);

  // Once all ranks have joined.
  Overlay& start_overlay(const Cluster& cluster);
  void propagate() {
    if (overlay_) overlay_->propagate();
  }
  void audit_with(Overlay::Audit audit) {
    if (overlay_) overlay_->audit_with(audit);
  }

  // A rank whose start-up has failed has no overlay, and tells those who connect to it this way. Call it
  // until the rank leaves.
  void report_to_connected_peers(const Error& shared_error);

  // What carries the data.
  Transport& transport() { return chosen_ ? *chosen_ : tcp_; }
  // Returns the peers whose hosts lack some of what was written for them, and asks those hosts to take it.
  // Any thread may call it.
  std::vector<int> flush();
  // Why peers cannot connect to this rank, if they cannot.
  std::optional<Error> trouble() const { return tcp_.trouble(); }
  bool differs_in_tls_from(int peer) { return tcp_.control_link(peer).is_mismatched(); }
  // Where it listens. The interface may have gone down since.
  const ListenSpec& listen_spec() const { return listen_spec_; }

  bool watch(std::vector<pollfd>& watched) override;
  void attend() override { transport().progress(); }

 private:
  const Membership& membership_;
  ListenSpec listen_spec_;
  TcpTransport tcp_;
  // Null if TCP carries the data too.
  std::unique_ptr<Transport> chosen_;
  std::optional<Overlay> overlay_;
  std::set<int> told_peers_;
  std::optional<EventLoop::Subscription> subscription_;
};

// A rank's place in a communicator.
class RankResources {
 public:
  explicit RankResources(std::unique_ptr<Membership> member) : membership(std::move(member)) {}

  std::unique_ptr<Membership> membership;
  Topology topology;
  // Null if the rank has one thread.
  std::shared_ptr<ThreadPool> thread_pool;
  // Null if all ranks share memory.
  std::unique_ptr<Network> network;
};

}  // namespace tutti::core
