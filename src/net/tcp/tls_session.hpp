// TLS on one socket. OpenSSL sees only memory, so several records share a system call, and it raises no
// SIGPIPE.
#pragma once

#include <sys/uio.h>

#include <span>

#include "net/secret.hpp"
#include "net/tcp/tls_context.hpp"

namespace tutti::core {

class TlsSession {
 public:
  enum class Side : std::uint8_t { connector, listener };

  // `secret` is the shared key, unless the context has certificates.
  TlsSession(const TlsContext& context, Side side, const Secret& secret, int socket);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;

  // These three answer as send() and recv() do. The first gives 1 once the handshake is complete.
  ssize_t shake_hands();
  // Counts bytes only once the kernel has their ciphertext. Offer those that were not counted again.
  ssize_t send(std::span<const iovec> parts);
  ssize_t receive(std::span<const iovec> parts);

  // Whether it holds bytes that the socket no longer shows, or does not have yet.
  bool holds_input() const;
  bool holds_output() const;
  // At least as many bytes as it could give without reading the socket again.
  static constexpr std::size_t most_held() { return kBufferBytes + kRecordBytes; }

  // Equal only at the two ends of this session.
  HashKey fingerprint() const;
  // Why TLS itself has failed, or empty.
  const std::string& failure() const { return failure_; }

 private:
  static constexpr std::size_t kRecordBytes = 16 * kKiB;
  static constexpr std::size_t kRecordsPerBatch = 8;
  // A record grows by 22 bytes, and a change of keys is a short record of its own.
  static constexpr std::size_t kBufferBytes = kRecordsPerBatch * kRecordBytes + kKiB;

  static unsigned copy_key(SSL* ssl, unsigned char* key, unsigned room);
  bool seal(std::span<const iovec> parts, std::size_t first);
  bool flush();
  ssize_t fill();
  bool has_failed(int result);

  Secret secret_;
  int socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  // Our end of a pair, of which `ssl_` has the other.
  std::unique_ptr<BIO, void (*)(BIO*)> wire_;
  // Encrypted, but not yet counted.
  std::size_t sealed_ = 0;
  std::uint64_t records_ = 0;
  std::string failure_;
};

}  // namespace tutti::core
