// One rank's listeners, and its TCP links to the listeners of its peers.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "net/routes.hpp"
#include "net/tcp/striped_link.hpp"
#include "net/transport.hpp"

namespace tutti::core {

class TcpTransport final : public Transport {
 public:
  struct Contact {
    Address address;
    std::uint64_t realm;
    // What a peer must prove in order to connect there.
    Secret secret;
    RailOffer rails;
  };

  // `contact_of` is called only once all ranks have joined.
  TcpTransport(int rank, const Secret& secret, const ListenSpec& listen_spec, const Settings& settings,
               std::function<Contact(int peer)> contact_of);

  Contact contact() const { return {listener_.address(), realm_, secret_, offer_}; }

  Link& link(int peer, Lane lane) override;
  std::vector<int> undrained(const std::function<bool(int)>& needs_nothing) override;
  std::string describe() const override { return tls_ ? "tcp with TLS" : "tcp"; }
  // Reads ahead on the links from the ranks that are leaving, and adds the sockets on which more may come.
  void absorb(const std::function<bool(int)>& is_leaving, std::vector<pollfd>& watched);
  // Carries on with the handshakes of rails, whose writers may have returned, and adds their sockets.
  void connect_rails(std::vector<pollfd>& watched);
  std::optional<Error> trouble() const { return listener_.trouble(); }
  // For control messages about the ranks themselves.
  TcpLink& control_link(int peer) { return find({peer, kLanes}); }

 private:
  // Names a socket. As a topic it has the connector's own rank in the place of `peer`.
  struct Key {
    auto operator<=>(const Key&) const = default;

    int peer;
    std::uint8_t lane;
    // 0 for a trunk.
    std::uint8_t rail = 0;
    // 1 for a rail that this rank writes to.
    std::uint16_t is_own = 0;
  };

  Listener::Handler handler();
  void offer_rails(const ListenSpec& listen_spec, const Settings& settings);
  StripedLink::Rails make_rails(int peer, std::uint8_t lane);
  // Without a route, a link that is new takes the one to the peer's own address.
  TcpLink& find(Key key, const std::optional<RailRoute>& route = {});
  template <class Visit>
  void for_each_data_link(Visit visit);

  int rank_;
  Secret secret_;
  std::shared_ptr<const TlsContext> tls_;
  int sockets_;
  std::function<Contact(int)> contact_of_;
  std::uint64_t realm_ = random_word();
  std::vector<Interface> interfaces_;
  RailOffer offer_{};
  std::mutex mutex_;
  std::map<Key, TcpLink> links_;
  std::map<Key, StripedLink> striped_links_;
  Listener listener_;
  // At the other interfaces, unless `listener_` is at all of them.
  std::list<Listener> rail_listeners_;
};

}  // namespace tutti::core
