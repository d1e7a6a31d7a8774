#include "control/network.hpp"

#include <algorithm>

#include "base/network_text.hpp"
#include "base/wait.hpp"

namespace tutti::core {
Network::Network(const Membership& membership, const Secret& secret, const Frontage& frontage,
                 const Settings& settings)
    : membership_(membership),
      frontage_(frontage),
      tcp_(membership.rank(), secret.combined_with(membership.card(membership.rank()).key), frontage_,
           [&membership, secret](int peer) {
             const Card& card = membership.card(peer);
             return TcpCarrier::Contact{card.dialled_address(), card.realm, secret.combined_with(card.key)};
           }) {
  Member& self = membership.segment().header().members[membership.rank()];
  const auto [address, realm, own_secret] = tcp_.contact();
  if (settings.transport.wire == Transport::Wire::fabric) {
    fabric_ = Fabric::open({membership.rank(), membership.segment().ranks(),
                            is_wildcard(address) ? "" : describe_ip(address.ip), own_secret.sign("fabric"),
                            [&membership](int peer) { return membership.card(peer).fabric; },
                            [&membership, secret](int peer) {
                              return secret.combined_with(membership.card(peer).key).sign("fabric");
                            }});
    self.card.fabric = fabric_->name();
    fabric_->provider().copy(self.card.provider.data(), self.card.provider.size() - 1);
  }
  self.card.address = address;
  self.card.realm = realm;
  self.reachable.store(true, std::memory_order_release);
}

Gossip& Network::start_gossip(const Cluster& cluster) {
  Gossip& gossip = gossip_.emplace(membership_, cluster, tcp_);
  subscription_.emplace(Switchboard::of_this_process(), *this);
  return gossip;
}

void Network::tell_callers(const Error& verdict) {
  for (int peer = 0; peer < membership_.ranks(); ++peer) {
    Link& link = tcp_.control_link(peer);
    // To write on an idle link would call the peer, whose address this rank may not have.
    if (told_callers_.contains(peer) || !link.may_deliver()) continue;
    Conversation conversation(link);
    conversation.say(verdict);
    if (conversation.flush()) told_callers_.insert(peer);
  }
}

// Closing a socket loses its unsent bytes if input is unread or more comes, and libfabric loses all it holds.
std::vector<int> Network::flush() {
  if (membership_.has_failed(membership_.rank()) || read_verdict(membership_.segment())) return {};
  std::vector<int> peers = carrier().undrained([&](int peer) { return membership_.is_gone(peer); });
  peers.erase(std::ranges::unique(peers).begin(), peers.end());
  if (peers.empty() || fabric_) return peers;
  if (!membership_.member(membership_.rank()).flushing.exchange(true, std::memory_order_acq_rel))
    spread_news();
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
  return true;
}

std::string Network::describe() const {
  return fabric_ ? "libfabric's provider " + fabric_->provider() : "tcp";
}

}  // namespace tutti::core
