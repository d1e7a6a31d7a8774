#include "transport/network.hpp"

#include <thread>

#include "base/network_text.hpp"
#include "base/wait.hpp"

namespace tutti::core {
Network::Network(const Membership& membership, const Invitation& invitation, const Settings& settings)
    : membership_(membership),
      timeout_(settings.timeout),
      frontage_(invitation.frontage(settings)),
      tcp_(membership.rank(), invitation.secret, frontage_, [&membership](int peer) {
        return TcpCarrier::Contact{membership.card(peer).dialled_address(), membership.card(peer).realm};
      }) {
  Member& self = membership.segment().header().members[membership.rank()];
  const auto [address, realm] = tcp_.contact();
  if (settings.transport.wire == Transport::Wire::fabric) {
    fabric_ = Fabric::open(
        {membership.rank(), membership.segment().ranks(), is_wildcard(address) ? "" : describe_ip(address.ip),
         invitation.secret.sign("fabric"), [&membership](int peer) { return membership.card(peer).fabric; }});
    self.card.fabric = fabric_->name();
    fabric_->provider().copy(self.card.provider.data(), self.card.provider.size() - 1);
  }
  self.card.address = address;
  self.card.realm = realm;
  self.reachable.store(true, std::memory_order_release);
}

// A socket can deliver after its communicator has ended, but libfabric loses what it still holds.
Network::~Network() {
  if (!subscription_) return;
  const auto is_served = [&](int peer) { return needs_nothing(peer, false); };
  try {
    for (const auto start = Clock::now();
         fabric_ && !fabric_->drained(is_served) && Clock::now() - start < kLongestFarewell;)
      std::this_thread::sleep_for(kLongestNap / 250);
    subscription_.reset();
    tcp_.retire(is_served, timeout_);
  } catch (...) {
    // The sockets then close at once.
  }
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

bool Network::needs_nothing(int peer, bool exiting) const {
  const Card& own = membership_.card(membership_.rank());
  const Card& theirs = membership_.card(peer);
  // A rank in this very process will not read again, and might keep it from ever exiting.
  const bool shares_process = own.process == theirs.process;
  return membership_.is_gone(peer) || membership_.has_failed(membership_.rank()) ||
         read_verdict(membership_.segment()) || (shares_process && (exiting || !fabric_));
}

bool Network::may_exit(Seconds waited) {
  const bool drained = carrier().drained([&](int peer) { return needs_nothing(peer, true); });
  // A peer might wait for this rank, in any communicator, before it reads what holds up the exit.
  if (waited > kTimeForNews / 2 && (drained || !fabric_)) membership_.leave(Presence::exited);
  return drained || waited > (fabric_ ? kLongestFarewell : timeout_);
}

std::string Network::describe() const {
  return fabric_ ? "libfabric's provider " + fabric_->provider() : "tcp";
}

}  // namespace tutti::core
