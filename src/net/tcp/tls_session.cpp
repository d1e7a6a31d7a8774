#include "net/tcp/tls_session.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "net/parts.hpp"
#include "net/tcp/openssl_use.hpp"

namespace tutti::core {
namespace {

// AES-GCM is safe for some 2^24 records under one key, and OpenSSL does not count them.
constexpr std::uint64_t kRecordsPerKey = 1 << 14;

ssize_t protocol_error() {
  errno = EPROTO;
  return -1;
}

}  // namespace

TlsSession::TlsSession(const TlsContext& context, Side side, const Secret& secret, int socket)
    : secret_(secret),
      socket_(socket),
      ssl_(nullptr, free_in_time<SSL_free>),
      wire_(nullptr, free_in_time<BIO_free_all>) {
  const OpensslUse use;
  use.require_in_time();
  ssl_.reset(SSL_new(context.get()));
  BIO* inner = nullptr;
  BIO* outer = nullptr;
  if (!ssl_ || BIO_new_bio_pair(&inner, kBufferBytes, &outer, kBufferBytes) != 1 ||
      SSL_set_app_data(ssl_.get(), this) != 1) {
    BIO_free(inner);
    BIO_free(outer);
    fail(TUTTI_SYSTEM_ERROR, "cannot start TLS: {}", take_openssl_error());
  }
  wire_.reset(outer);
  SSL_set_bio(ssl_.get(), inner, inner);
  side == Side::connector ? SSL_set_connect_state(ssl_.get()) : SSL_set_accept_state(ssl_.get());
  if (context.mode() != TlsMode::secret) return;
  // OpenSSL cannot ask for a certificate beside a shared key. A listener has none, so only the key can work.
  if (side == Side::listener) SSL_set_verify(ssl_.get(), SSL_VERIFY_NONE, nullptr);
  SSL_set_psk_client_callback(
      ssl_.get(), [](SSL* ssl, const char*, char* name, unsigned longest, unsigned char* key, unsigned room) {
        *fmt::format_to_n(name, longest - 1, "tutti").out = '\0';
        return copy_key(ssl, key, room);
      });
  SSL_set_psk_server_callback(ssl_.get(), [](SSL* ssl, const char*, unsigned char* key, unsigned room) {
    return copy_key(ssl, key, room);
  });
}

unsigned TlsSession::copy_key(SSL* ssl, unsigned char* key, unsigned room) {
  std::array<std::uint64_t, 4> words{};
  if (room < sizeof words) return 0;
  for (std::size_t index = 0; index < words.size(); ++index)
    words[index] = static_cast<const TlsSession*>(SSL_get_app_data(ssl))->secret_.sign("tls key", index);
  std::memcpy(key, words.data(), sizeof words);
  return sizeof words;
}

ssize_t TlsSession::shake_hands() {
  const OpensslUse use;
  if (use.must_stay_silent()) return -1;
  for (;;) {
    ERR_clear_error();
    const int result = SSL_do_handshake(ssl_.get());
    const bool is_broken = has_failed(result);
    // After a failure this sends the alert, which tells the peer the reason.
    const bool is_flushed = flush();
    if (is_broken) return protocol_error();
    if (!is_flushed) return -1;
    if (result == 1) return 1;
    if (const ssize_t got = fill(); got <= 0) return got;
  }
}

ssize_t TlsSession::send(std::span<const iovec> parts) {
  const OpensslUse use;
  if (use.must_stay_silent()) return -1;
  const std::size_t offered = total_bytes(parts);
  std::size_t sent = 0;
  while (sent < offered) {
    if (!failure_.empty() || (sealed_ == 0 && !seal(parts, sent))) return protocol_error();
    if (!flush()) break;
    const std::size_t counted = std::min(sealed_, offered - sent);
    sealed_ -= counted;
    sent += counted;
  }
  return sent > 0 ? static_cast<ssize_t>(sent) : -1;
}

bool TlsSession::seal(std::span<const iovec> parts, std::size_t first) {
  std::array<iovec, 256> room;
  std::array<std::byte, kRecordBytes> joined;
  ERR_clear_error();
  for (std::size_t record = 0; record < kRecordsPerBatch; ++record) {
    const std::span<const iovec> pieces = slice_parts(parts, first + sealed_, kRecordBytes, room);
    if (pieces.empty()) break;
    const std::size_t bytes = total_bytes(pieces);
    if (std::byte* end = joined.data(); pieces.size() > 1)
      for (const iovec& piece : pieces)
        end = std::copy_n(static_cast<const std::byte*>(piece.iov_base), piece.iov_len, end);
    if (++records_ % kRecordsPerKey == 0) SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
    if (SSL_write(ssl_.get(), pieces.size() > 1 ? joined.data() : pieces[0].iov_base,
                  static_cast<int>(bytes)) <= 0) {
      failure_ = take_openssl_error();
      return false;
    }
    sealed_ += bytes;
  }
  return true;
}

ssize_t TlsSession::receive(std::span<const iovec> parts) {
  const OpensslUse use;
  if (use.must_stay_silent()) return -1;
  std::size_t received = 0;
  for (const iovec& part : parts) {
    for (std::size_t done = 0; done < part.iov_len;) {
      // What has come is given first, and the next call meets the same end.
      if (const ssize_t got = !failure_.empty() ? protocol_error() : holds_input() ? 1 : fill(); got <= 0)
        return received > 0 ? static_cast<ssize_t>(received) : got;
      ERR_clear_error();
      std::size_t bytes = 0;
      if (has_failed(SSL_read_ex(ssl_.get(), static_cast<std::byte*>(part.iov_base) + done,
                                 part.iov_len - done, &bytes)))
        flush();
      done += bytes;
      received += bytes;
    }
  }
  return static_cast<ssize_t>(received);
}

bool TlsSession::flush() {
  while (holds_output()) {
    char* bytes = nullptr;
    const int count = BIO_nread0(wire_.get(), &bytes);
    const ssize_t sent = ::send(socket_, bytes, count, MSG_NOSIGNAL);
    if (sent < 0) return false;
    BIO_nread(wire_.get(), &bytes, static_cast<int>(sent));
  }
  return true;
}

// OpenSSL has emptied the buffer whenever this is called.
ssize_t TlsSession::fill() {
  char* room = nullptr;
  const int count = BIO_nwrite0(wire_.get(), &room);
  const ssize_t got = recv(socket_, room, std::max(count, 0), 0);
  if (got > 0) BIO_nwrite(wire_.get(), &room, static_cast<int>(got));
  return got;
}

bool TlsSession::has_failed(int result) {
  if (result > 0 || SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ) return false;
  const long verdict = SSL_get_verify_result(ssl_.get());
  const bool is_alert = ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_SSL &&
                        ERR_GET_REASON(ERR_peek_error()) >= SSL_AD_REASON_OFFSET;
  failure_ = take_openssl_error();
  if (verdict != X509_V_OK)
    failure_ = fmt::format("its certificate is not trusted: {}", X509_verify_cert_error_string(verdict));
  else if (is_alert)
    failure_ = "it has refused this side: " + failure_;
  return true;
}

bool TlsSession::holds_input() const {
  return failure_.empty() && (SSL_pending(ssl_.get()) > 0 || BIO_ctrl_wpending(wire_.get()) > 0);
}

bool TlsSession::holds_output() const { return BIO_ctrl_pending(wire_.get()) > 0; }

HashKey TlsSession::fingerprint() const {
  constexpr std::string_view kLabel = "EXPORTER-tutti";
  const OpensslUse use;
  use.require_in_time();
  HashKey words{};
  if (SSL_export_keying_material(ssl_.get(), reinterpret_cast<unsigned char*>(words.data()), sizeof words,
                                 kLabel.data(), kLabel.size(), nullptr, 0, 0) != 1)
    fail(TUTTI_SYSTEM_ERROR, "cannot start TLS: {}", take_openssl_error());
  return words;
}

}  // namespace tutti::core
