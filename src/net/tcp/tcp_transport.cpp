#include "net/tcp/tcp_transport.hpp"

#include <bit>

namespace tutti::core {
namespace {

// One flow is often held to a part of a link: by a cloud's limit, a bond's hash or one queue's interrupts.
constexpr int kSocketsOnOnlyRoute = 2;

}  // namespace

TcpTransport::TcpTransport(int rank, const Secret& secret, const ListenSpec& listen_spec,
                           const Settings& settings, std::function<Contact(int)> contact_of)
    : rank_(rank),
      secret_(secret),
      tls_(TlsContext::of(settings)),
      sockets_(settings.sockets),
      contact_of_(std::move(contact_of)),
      listener_(listen_spec, realm_, handler()) {
  if (settings.transport.wire == TransportChoice::Wire::tcp) offer_rails(listen_spec, settings);
}

Listener::Handler TcpTransport::handler() {
  return {.secret_of = [this](std::uint64_t) { return secret_; },
          .receive =
              [this](std::uint64_t topic, const Listener::Admit& admit) {
                const auto key = std::bit_cast<Key>(topic);
                if (key.is_own == 0 && (key.rail == 0 || has_descriptors_to_spare())) find(key).accept(admit);
              },
          .tls = tls_};
}

void TcpTransport::offer_rails(const ListenSpec& listen_spec, const Settings& settings) {
  const Address& own = listener_.address();
  if (!own.is_loopback()) interfaces_ = rail_interfaces(system_interfaces(), settings);
  std::size_t count = 0;
  for (const Interface& interface : interfaces_) {
    Address address{interface.address.ip, own.port};
    try {
      if (!is_wildcard(own) && address != own) {
        const ListenSpec there{interface.address, listen_spec.ports, listen_spec.reserved_port};
        address = rail_listeners_.emplace_back(there, realm_, handler()).address();
      }
      offer_.addresses[count++] = address;
    } catch (const Error&) {
      // The job can do without this interface.
    }
  }
  offer_.stripes = count > 1 || sockets_ > 1 || (sockets_ == 0 && !own.is_loopback()) ? 1 : 0;
}

Link& TcpTransport::link(int peer, Lane lane) {
  const Key key{peer, static_cast<std::uint8_t>(lane)};
  TcpLink& trunk = find(key);
  if (offer_.stripes == 0 || contact_of_(peer).rails.stripes == 0) return trunk;
  const auto own_rails = [this, key] { return make_rails(key.peer, key.lane); };
  const auto peers_rail = [this, key](std::uint32_t number) -> TcpLink& {
    return find({key.peer, key.lane, static_cast<std::uint8_t>(number)});
  };
  const std::lock_guard lock(mutex_);
  return striped_links_.try_emplace(key, trunk, own_rails, peers_rail).first->second;
}

StripedLink::Rails TcpTransport::make_rails(int peer, std::uint8_t lane) {
  const Contact contact = contact_of_(peer);
  const std::vector<RailRoute> routes = routes_to(contact.address, contact.rails.addresses, interfaces_);
  const bool needs_more = routes.size() == 1 && !is_of_this_host(contact.address, interfaces_);
  const int sockets = sockets_ > 0 ? sockets_ : needs_more ? kSocketsOnOnlyRoute : 1;
  StripedLink::Rails rails{.has_several_routes = routes.size() > 1};
  if (routes.size() * sockets == 1) return rails;
  for (int socket = 0; socket < sockets; ++socket)
    for (const RailRoute& route : routes)
      rails.links.push_back(&find({peer, lane, static_cast<std::uint8_t>(rails.links.size() + 1), 1}, route));
  return rails;
}

template <class Visit>
void TcpTransport::for_each_data_link(Visit visit) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, link] : links_)
    if (key.lane != kLanes) visit(key, link);
}

std::vector<int> TcpTransport::undrained(const std::function<bool(int)>& needs_nothing) {
  std::vector<int> peers;
  for_each_data_link([&](Key key, TcpLink& link) {
    if (!link.drained() && !needs_nothing(key.peer)) peers.push_back(key.peer);
  });
  return peers;
}

void TcpTransport::absorb(const std::function<bool(int)>& is_leaving, std::vector<pollfd>& watched) {
  for_each_data_link([&](Key key, TcpLink& link) {
    if (is_leaving(key.peer)) link.absorb(watched);
  });
}

void TcpTransport::connect_rails(std::vector<pollfd>& watched) {
  for_each_data_link([&](Key key, TcpLink& link) {
    if (key.is_own != 0 && link.has_tried_to_connect() && !link.try_to_connect())
      link.watch(watched, POLLOUT);
  });
}

TcpLink& TcpTransport::find(Key key, const std::optional<RailRoute>& route) {
  const auto target = [this, key, route] {
    const Contact contact = contact_of_(key.peer);
    return ConnectTarget{route ? route->address : contact.address,
                         contact.realm,
                         std::bit_cast<std::uint64_t>(Key{rank_, key.lane, key.rail}),
                         contact.secret,
                         tls_,
                         route ? route->from : std::nullopt};
  };
  const std::lock_guard lock(mutex_);
  return links_.try_emplace(key, target, rank_ < key.peer).first->second;
}

}  // namespace tutti::core
