#include "net/tcp/tcp_transport.hpp"

namespace tutti::core {

TcpTransport::TcpTransport(int rank, const Secret& secret, const ListenSpec& listen_spec,
                           std::function<Contact(int)> contact_of)
    : rank_(rank),
      secret_(secret),
      contact_of_(std::move(contact_of)),
      listener_(listen_spec, realm_,
                {.secret_of = [this](std::uint64_t) { return secret_; },
                 .receive = [this](std::uint64_t topic,
                                   const Listener::Admit& admit) { find(topic).accept(admit); }}) {}

template <class Visit>
void TcpTransport::for_each_data_link(Visit visit) {
  const std::lock_guard lock(mutex_);
  for (auto& [topic, link] : links_)
    if (topic % (kLanes + 1) != kLanes) visit(static_cast<int>(topic / (kLanes + 1)), link);
}

std::vector<int> TcpTransport::undrained(const std::function<bool(int)>& needs_nothing) {
  std::vector<int> peers;
  for_each_data_link([&](int peer, TcpLink& link) {
    if (!link.drained() && !needs_nothing(peer)) peers.push_back(peer);
  });
  return peers;
}

void TcpTransport::absorb(const std::function<bool(int)>& is_leaving, std::vector<pollfd>& watched) {
  for_each_data_link([&](int peer, TcpLink& link) {
    if (is_leaving(peer)) link.absorb(watched);
  });
}

TcpLink& TcpTransport::find(std::uint64_t topic) {
  const auto peer = static_cast<int>(topic / (kLanes + 1));
  const auto lane = static_cast<int>(topic % (kLanes + 1));
  const auto target = [this, peer, lane] {
    const Contact contact = contact_of_(peer);
    return ConnectTarget{contact.address, contact.realm, topic_of(rank_, lane), contact.secret};
  };
  const std::lock_guard lock(mutex_);
  return links_.try_emplace(topic, target, rank_ < peer).first->second;
}

}  // namespace tutti::core
