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
  // Null for plain TCP.
  std::shared_ptr<const TlsContext> tls{};
  // If empty, the kernel chooses.
  std::optional<Interface> from{};
};

class Connector {
 public:
  enum class State : std::uint8_t { connecting, greeted, securing, secured, proved, admit, refused, failed };

  explicit Connector(const ConnectTarget& target);

  // Throws if the other side is another release.
  State advance();
  pollfd watched() const {
    return state_ == State::connecting ? pollfd{stream_.socket().get(), POLLOUT, 0} : stream_.awaited();
  }

  TcpStream take_stream() { return std::move(stream_); }
  // "192.0.2.1:80: Connection refused"
  const std::string& fault() const { return fault_; }
  // Whether it has failed although the other side is of this job, so that trying again is of no use.
  bool is_mismatched() const { return is_mismatched_; }

 private:
  void connect();
  void send_hello();
  void send_proof();
  void shake_hands();
  void check_second_proof();
  void retry();
  void mismatch(std::string_view reason);
  void give_up(std::string_view reason);

  ConnectTarget target_;
  State state_ = State::connecting;
  int attempts_ = 0;
  TcpStream stream_;
  Hello hello_;
  Awaited<Answer> answer_;
  Awaited<std::uint64_t> second_proof_;
  std::string fault_;
  bool is_mismatched_ = false;
};

}  // namespace tutti::core
