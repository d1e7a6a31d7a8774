#include "transport/network.hpp"

#include "base/network_text.hpp"

namespace tutti::core {
Network::Network(const Membership& membership, const Invitation& invitation, const Settings& settings)
    : membership_(membership),
      tcp_(membership.rank(), invitation.secret, invitation.frontage(settings), [&membership](int peer) {
        return TcpCarrier::Contact{membership.card(peer).dialled_address(), membership.card(peer).realm};
      }) {
  Member& self = membership.segment().header().members[membership.rank()];
  const auto [address, realm] = tcp_.contact();
  if (settings.transport == Transport::fabric || settings.transport == Transport::shm_and_fabric) {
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

std::string Network::describe() const {
  return fabric_ ? "libfabric's provider " + fabric_->provider() : "tcp";
}

}  // namespace tutti::core
