// How a connection begins. Every message has a fixed size, so a stranger can make nobody allocate.
//
//   connector -> listener   Hello
//   listener -> connector   Answer, with the listener's proof
//   connector -> listener   the connector's proof
//   with TLS                its handshake, and inside it a second proof from each side
//   listener -> connector   Admission
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/error.hpp"
#include "net/secret.hpp"
#include "net/tcp/tcp_stream.hpp"

namespace tutti::core {

inline constexpr std::array<char, 8> kHandshakeMagic{'t', 'u', 't', 't', 'i', 't', 'c', 'p'};

// A realm picks one of the listeners behind a port, and a topic says what the connector wants there.
struct Hello {
  std::array<char, 8> magic = kHandshakeMagic;
  std::uint32_t version = kWireVersion;
  TlsMode tls = TlsMode::off;
  std::uint64_t realm = 0;
  std::uint64_t topic = 0;
  std::uint64_t challenge = 0;
};

struct Answer {
  std::array<char, 8> magic = kHandshakeMagic;
  std::uint32_t version = kWireVersion;
  TlsMode tls = TlsMode::off;
  std::uint64_t knows_realm = 0;
  std::uint64_t proof = 0;
  std::uint64_t challenge = 0;
};

enum class Admission : std::uint8_t { refused, admit };

inline std::uint64_t proof_of(std::string_view side, const Secret& secret, const Hello& hello,
                              const Answer& answer) {
  return secret.derive("realm", hello.realm)
      .derive("topic", hello.topic)
      .derive("connector's tls", static_cast<std::uint64_t>(hello.tls))
      .derive("listener's tls", static_cast<std::uint64_t>(answer.tls))
      .derive(side, hello.challenge)
      .sign("proof", answer.challenge);
}

// Someone with a certificate but without the secret could pass the first proofs on, but not these.
inline std::uint64_t proof_of(std::string_view side, const Secret& secret, const TlsSession& session) {
  const HashKey fingerprint = session.fingerprint();
  return secret.derive(side, fingerprint[0]).sign("proof in tls", fingerprint[1]);
}

// Why two sides that have both proved the secret cannot talk.
inline std::string tls_modes_differ(TlsMode connector, TlsMode listener) {
  return fmt::format(
      "TUTTI_TLS is '{}' on the side that connects but '{}' on the side that listens; set it alike on all "
      "ranks, and in the environment of a process that makes an id",
      name_of(connector), name_of(listener));
}
inline std::string tls_refused(std::string_view reason) {
  return fmt::format(
      "the TLS handshake failed ({}); with certificates in TUTTI_TLS, each side needs a valid one "
      "from an authority that the other has as `ca`",
      reason);
}
inline constexpr std::string_view kNotTheSameSession = "someone stands between the two sides";

// A fresh connection always has room for these few bytes.
template <class Message>
bool send_whole(TcpStream& stream, Message message) {
  const iovec whole{&message, sizeof message};
  return stream.send({&whole, 1}) == sizeof message;
}

// Collects a message that may come in parts.
template <class Message>
struct Awaited {
  // False if the connection has ended.
  bool read(TcpStream& stream) {
    const iovec rest{reinterpret_cast<char*>(&message) + bytes, sizeof message - bytes};
    const ssize_t got = stream.receive({&rest, 1});
    if (got > 0) bytes += got;
    return got > 0 || (got < 0 && would_block());
  }
  bool is_whole() const { return bytes == sizeof message; }

  Message message{};
  std::size_t bytes = 0;
};

}  // namespace tutti::core
