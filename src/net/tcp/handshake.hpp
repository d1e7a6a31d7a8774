// How a connection begins. Every message has a fixed size, so a stranger can make nobody allocate.
//
//   connector -> listener   Hello
//   listener -> connector   Answer, with the listener's proof
//   connector -> listener   the connector's proof
//   listener -> connector   Admission
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <span>

#include "net/secret.hpp"
#include "net/tcp/socket.hpp"

namespace tutti::core {

inline constexpr std::array<char, 8> kHandshakeMagic{'t', 'u', 't', 't', 'i', 't', 'c', 'p'};

// A realm picks one of the listeners behind a port, and a topic says what the connector wants there.
struct Hello {
  std::array<char, 8> magic = kHandshakeMagic;
  std::uint64_t version = kWireVersion;
  std::uint64_t realm = 0;
  std::uint64_t topic = 0;
  std::uint64_t challenge = 0;
};

struct Answer {
  std::array<char, 8> magic = kHandshakeMagic;
  std::uint64_t version = kWireVersion;
  std::uint64_t knows_realm = 0;
  std::uint64_t proof = 0;
  std::uint64_t challenge = 0;
};

enum class Admission : std::uint8_t { refused, admit };

inline std::uint64_t proof_of(std::string_view side, const Secret& secret, const Hello& hello,
                              const Answer& answer) {
  return secret.derive("realm", hello.realm)
      .derive("topic", hello.topic)
      .derive(side, hello.challenge)
      .sign("proof", answer.challenge);
}

// A fresh connection always has room for these few bytes.
template <class Message>
bool send_whole(const Descriptor& socket, const Message& message) {
  return send(socket.get(), &message, sizeof message, MSG_NOSIGNAL) == sizeof message;
}

// Collects a message that may come in parts.
template <class Message>
struct Awaited {
  // False if the connection has ended.
  bool read(const Descriptor& socket) {
    const ssize_t got =
        recv(socket.get(), reinterpret_cast<char*>(&message) + bytes, sizeof message - bytes, 0);
    if (got > 0) bytes += got;
    return got > 0 || (got < 0 && would_block());
  }
  bool is_whole() const { return bytes == sizeof message; }

  Message message{};
  std::size_t bytes = 0;
};

}  // namespace tutti::core
