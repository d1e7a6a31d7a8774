// The connecting side of the handshake. It never blocks.
#pragma once

#include <poll.h>

#include <string>

#include "net/tcp/handshake.hpp"

namespace tutti::core {

// Everything that it takes to be admitted by a listener.
struct ConnectTarget {
  Address address;
  std::uint64_t realm = 0;
  std::uint64_t topic = 0;
  Secret secret;
};

class Connector {
 public:
  enum class State : std::uint8_t { connecting, greeted, proved, admit, refused, failed };

  explicit Connector(const ConnectTarget& target);

  // Throws if the other side is another release.
  State advance();
  pollfd watched() const {
    return {socket_.get(), static_cast<short>(state_ == State::connecting ? POLLOUT : POLLIN), 0};
  }

  Descriptor take_socket() { return std::move(socket_); }
  // "192.0.2.1:80: Connection refused"
  const std::string& fault() const { return fault_; }

 private:
  void connect();
  void send_hello();
  void send_proof();
  void retry();
  void give_up(std::string_view reason);

  ConnectTarget target_;
  State state_ = State::connecting;
  int attempts_ = 0;
  Descriptor socket_;
  Hello hello_;
  Awaited<Answer> answer_;
  std::string fault_;
};

}  // namespace tutti::core
