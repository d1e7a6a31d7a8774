// The calling side of the handshake. It never blocks.
#pragma once

#include <poll.h>

#include <string>

#include "net/tcp/handshake.hpp"

namespace tutti::core {

// Everything that it takes to get through a door.
struct Entrance {
  Address address;
  std::uint64_t realm = 0;
  std::uint64_t topic = 0;
  Secret secret;
};

class Dial {
 public:
  enum class State : std::uint8_t { connecting, knocked, proved, let_in, turned_away, failed };

  explicit Dial(const Entrance& entrance);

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
  void knock();
  void prove();
  void call_again();
  void give_up(std::string_view reason);

  Entrance entrance_;
  State state_ = State::connecting;
  int calls_ = 0;
  Descriptor socket_;
  Knock knock_;
  Awaited<Answer> answer_;
  std::string fault_;
};

}  // namespace tutti::core
