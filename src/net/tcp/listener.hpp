// The answering side of the handshake. All doors of a process at one address share a port.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/error.hpp"
#include "net/event_loop.hpp"
#include "net/secret.hpp"
#include "net/tcp/socket.hpp"

namespace tutti::core {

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
  // Why callers have been left waiting for a while now, if they have. Any thread may ask.
  std::optional<Error> trouble() const;

 private:
  class Listener;

  std::shared_ptr<Switchboard> board_;
  std::shared_ptr<Listener> listener_;
  std::uint64_t realm_;
};

}  // namespace tutti::core
