// The accepting side of the handshake. All listeners of a process at one address share a port.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/error.hpp"
#include "net/event_loop.hpp"
#include "net/secret.hpp"
#include "net/tcp/tcp_stream.hpp"

namespace tutti::core {

class Listener {
 public:
  using Admit = std::function<TcpStream()>;

  // Its functions run on the event loop.
  struct Handler {
    std::function<Secret(std::uint64_t topic)> secret_of;
    // For a peer that has proved the secret. It is turned away unless `admit` is called.
    std::function<void(std::uint64_t topic, const Admit& admit)> receive;
    // Null for plain TCP.
    std::shared_ptr<const TlsContext> tls{};
    // If it is set, it hears of a peer that has proved the secret, but whose TLS does not match.
    std::function<void(std::uint64_t topic, const Error& error)> note_mismatch{};
  };

  // A forked child must never destroy one.
  Listener(const ListenSpec& listen_spec, std::uint64_t realm, Handler handler);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  const Address& address() const;
  // Why peers have been left waiting for a while now, if they have. Any thread may ask.
  std::optional<Error> trouble() const;

 private:
  class SharedPort;

  std::shared_ptr<EventLoop> loop_;
  std::shared_ptr<SharedPort> shared_port_;
  std::uint64_t realm_;
};

}  // namespace tutti::core
