// A connected socket, with TLS once that has been started.
#pragma once

#include <poll.h>

#include "net/tcp/socket.hpp"
#include "net/tcp/tls_session.hpp"

namespace tutti::core {

class TcpStream {
 public:
  TcpStream() = default;
  explicit TcpStream(Descriptor socket) : socket_(std::move(socket)) {}

  explicit operator bool() const { return static_cast<bool>(socket_); }
  const Descriptor& socket() const { return socket_; }

  void start_tls(const TlsContext& context, TlsSession::Side side, const Secret& secret) {
    tls_ = std::make_unique<TlsSession>(context, side, secret, socket_.get());
  }
  // Null until then.
  TlsSession* tls() const { return tls_.get(); }
  bool has_tls_failed() const { return tls_ && !tls_->failure().empty(); }

  // They answer as send() and recv() do.
  ssize_t send(std::span<const iovec> parts);
  ssize_t receive(std::span<const iovec> parts);

  // Whether there is something to read that the socket does not show.
  bool holds_input() const { return tls_ && tls_->holds_input(); }
  // No less than one receive() could give now.
  std::size_t most_waiting() const;
  // What a handshake sleeps on.
  pollfd awaited() const {
    return {socket_.get(), static_cast<short>(tls_ && tls_->holds_output() ? POLLOUT : POLLIN), 0};
  }

 private:
  Descriptor socket_;
  std::unique_ptr<TlsSession> tls_;
};

}  // namespace tutti::core
