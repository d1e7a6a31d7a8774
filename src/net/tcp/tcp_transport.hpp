// One rank's listener, and its TCP links to the listeners of its peers.
#pragma once

#include <map>
#include <mutex>

#include "net/tcp/tcp_link.hpp"
#include "net/transport.hpp"

namespace tutti::core {

class TcpTransport final : public Transport {
 public:
  struct Contact {
    Address address;
    std::uint64_t realm;
    // What a peer must prove in order to connect there.
    Secret secret;
  };

  // `contact_of` is called only once all ranks have joined.
  TcpTransport(int rank, const Secret& secret, const ListenSpec& listen_spec,
               std::function<Contact(int peer)> contact_of);

  Contact contact() const { return {listener_.address(), realm_, secret_}; }

  Link& link(int peer, Lane lane) override { return find(topic_of(peer, static_cast<int>(lane))); }
  std::vector<int> undrained(const std::function<bool(int)>& needs_nothing) override;
  std::string describe() const override { return "tcp"; }
  // Reads ahead on the links from the ranks that are leaving, and adds the sockets on which more may come.
  void absorb(const std::function<bool(int)>& is_leaving, std::vector<pollfd>& watched);
  std::optional<Error> trouble() const { return listener_.trouble(); }
  // For control messages about the ranks themselves.
  Link& control_link(int peer) { return find(topic_of(peer, kLanes)); }

 private:
  static std::uint64_t topic_of(int rank, int lane) {
    return static_cast<std::uint64_t>(rank) * (kLanes + 1) + lane;
  }
  TcpLink& find(std::uint64_t topic);
  template <class Visit>
  void for_each_data_link(Visit visit);

  int rank_;
  Secret secret_;
  std::function<Contact(int)> contact_of_;
  std::uint64_t realm_ = random_word();
  std::mutex mutex_;
  // By the topic that their peer would name when it connects.
  std::map<std::uint64_t, TcpLink> links_;
  Listener listener_;
};

}  // namespace tutti::core
