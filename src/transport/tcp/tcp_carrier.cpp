#include "transport/tcp/tcp_carrier.hpp"

#include "transport/tcp/lingering.hpp"

namespace tutti::core {

TcpCarrier::TcpCarrier(int rank, const Secret& secret, const Frontage& frontage,
                       std::function<Contact(int)> contact_of)
    : rank_(rank),
      secret_(secret),
      contact_of_(std::move(contact_of)),
      door_(frontage, realm_,
            {.secret_of = [this](std::uint64_t) { return secret_; },
             .receive = [this](std::uint64_t topic,
                               const Door::LetIn& let_in) { find(topic).answer(let_in); }}) {}

std::vector<TcpLink*> TcpCarrier::undrained(const std::function<bool(int)>& needs_nothing) {
  std::vector<TcpLink*> found;
  const std::lock_guard lock(mutex_);
  for (auto& [topic, link] : links_)
    if (topic % (kLanes + 1) != kLanes && !link.drained() &&
        !needs_nothing(static_cast<int>(topic / (kLanes + 1))))
      found.push_back(&link);
  return found;
}

bool TcpCarrier::drained(const std::function<bool(int)>& needs_nothing) {
  return undrained(needs_nothing).empty();
}

void TcpCarrier::retire(const std::function<bool(int)>& needs_nothing, Seconds patience) {
  for (TcpLink* link : undrained(needs_nothing)) close_when_drained(link->take_socket(), patience);
}

TcpLink& TcpCarrier::find(std::uint64_t topic) {
  const auto peer = static_cast<int>(topic / (kLanes + 1));
  const auto lane = static_cast<int>(topic % (kLanes + 1));
  const auto entrance = [this, peer, lane] {
    const Contact contact = contact_of_(peer);
    return Entrance{contact.address, contact.realm, topic_of(rank_, lane), secret_};
  };
  const std::lock_guard lock(mutex_);
  return links_.try_emplace(topic, entrance, rank_ < peer).first->second;
}

}  // namespace tutti::core
