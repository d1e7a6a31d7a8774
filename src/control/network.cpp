#include "control/network.hpp"

#include <algorithm>

#include "base/network_text.hpp"

namespace tutti::core {

Network::Network(const Membership& membership, const Secret& secret, const ListenSpec& listen_spec,
                 const Settings& settings)
    : membership_(membership),
      listen_spec_(listen_spec),
      tcp_(membership.rank(), secret.combined_with(membership.peer_info(membership.rank()).key), listen_spec_,
           settings, [&membership, secret](int peer) {
             const PeerInfo& peer_info = membership.peer_info(peer);
             return TcpTransport::Contact{peer_info.connect_address(), peer_info.realm,
                                          secret.combined_with(peer_info.key), peer_info.rails};
           }) {
  Member& self = membership.segment().member(membership.rank());
  const auto [address, realm, own_secret, rails] = tcp_.contact();
  for (const TransportKind& kind : kTransportKinds)
    if (kind.wire == settings.transport.wire)
      chosen_ = kind.open({membership.rank(), membership.ranks(),
                           is_wildcard(address) ? "" : describe_ip(address.ip), own_secret.sign(kind.name),
                           [&membership](int peer) { return membership.peer_info(peer).transport_address; },
                           [&membership, secret, name = kind.name](int peer) {
                             return secret.combined_with(membership.peer_info(peer).key).sign(name);
                           },
                           self.peer_info.domains[DomainKind::node],
                           equivalent_addresses(address, system_interfaces(), settings)});
  self.peer_info.transport_address = transport().address();
  self.peer_info.address = address;
  self.peer_info.realm = realm;
  self.peer_info.rails = rails;
  self.reachable.store(true, std::memory_order_release);
}

Overlay& Network::start_overlay(const Cluster& cluster) {
  for (int rank = 0; rank < membership_.ranks(); ++rank) transport().require_compatible(rank);
  Overlay& overlay = overlay_.emplace(membership_, cluster, tcp_);
  subscription_.emplace(EventLoop::of_this_process(), *this);
  return overlay;
}

void Network::report_to_connected_peers(const Error& shared_error) {
  for (int peer = 0; peer < membership_.ranks(); ++peer) {
    Link& link = tcp_.control_link(peer);
    // To write on an idle link would connect to the peer, whose address this rank may not have.
    if (told_peers_.contains(peer) || !link.may_deliver()) continue;
    ControlConnection connection(link);
    connection.enqueue(shared_error);
    if (connection.flush()) told_peers_.insert(peer);
  }
}

// Closing a socket loses its unsent bytes if input is unread or more comes, and other transports lose all
// they hold.
std::vector<int> Network::flush() {
  if (membership_.has_failed(membership_.rank()) || read_shared_error(membership_.segment())) return {};
  std::vector<int> peers = transport().undrained([&](int peer) { return membership_.is_gone(peer); });
  peers.erase(std::ranges::unique(peers).begin(), peers.end());
  if (peers.empty() || chosen_) return peers;
  if (!membership_.member(membership_.rank()).flushing.exchange(true, std::memory_order_acq_rel)) propagate();
  // Ranks that leave together need not wait for each other's service threads.
  std::vector<pollfd> unused;
  watch(unused);
  return peers;
}

bool Network::watch(std::vector<pollfd>& watched) {
  tcp_.absorb(
      [&](int peer) {
        return membership_.member(peer).flushing.load(std::memory_order_acquire) &&
               !membership_.has_ended(peer);
      },
      watched);
  tcp_.connect_rails(watched);
  return true;
}

}  // namespace tutti::core
