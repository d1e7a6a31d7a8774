// The answering side of the handshake. All doors of a process at one address share a port.
#pragma once

#include <functional>
#include <memory>

#include "transport/secret.hpp"
#include "transport/switchboard.hpp"
#include "transport/tcp/socket.hpp"

namespace tutti::core {

// Where to listen. The address's own port is ignored.
struct Frontage {
  bool operator==(const Frontage&) const = default;

  Address address;
  PortRange ports;
};

class Door {
 public:
  using LetIn = std::function<Descriptor()>;

  // Both run on the switchboard.
  struct Keeper {
    std::function<Secret(std::uint64_t topic)> secret_of;
    // For a caller that has proved the secret. It is turned away unless `let_in` is called.
    std::function<void(std::uint64_t topic, const LetIn& let_in)> receive;
  };

  // A forked child must never destroy one.
  Door(const Frontage& frontage, std::uint64_t realm, Keeper keeper);
  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;
  ~Door();

  const Address& address() const;

 private:
  class Listener;

  std::shared_ptr<Switchboard> board_;
  std::shared_ptr<Listener> listener_;
  std::uint64_t realm_;
};

}  // namespace tutti::core
