#include "net/tcp/tls_context.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <filesystem>
#include <system_error>

#include "base/error.hpp"
#include "base/process.hpp"
#include "net/tcp/openssl_use.hpp"

namespace tutti::core {
namespace {

// A shared key is tied to one hash, and these two have the same.
constexpr const char* kCipherSuites = "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256";

int refuse_passphrase(char* /*room*/, int /*bytes*/, int /*is_writing*/, void* /*data*/) { return -1; }

}  // namespace

std::string take_openssl_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_GET_LIB(code) == ERR_LIB_SYS) return std::generic_category().message(ERR_GET_REASON(code));
  const char* const reason = ERR_reason_error_string(code);
  return reason == nullptr ? "OpenSSL gives no reason" : reason;
}

std::shared_ptr<const TlsContext> TlsContext::of(const Settings& settings) {
  if (settings.tls.mode == TlsMode::off) return nullptr;
  if (settings.transport.wire != TransportChoice::Wire::tcp)
    fail(TUTTI_UNSUPPORTED, "{} asks for TLS, which covers only TCP, but {} is {}; unset one of them",
         settings.source_of("TUTTI_TLS"), settings.source_of("TUTTI_TRANSPORT"), name_of(settings.transport));
  auto& known = immortal<std::vector<std::pair<TlsChoice, std::weak_ptr<const TlsContext>>>>();
  std::unique_lock lock(process_mutex());
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& [choice, weak] : known)
    if (auto context = choice == settings.tls ? weak.lock() : nullptr) return context;
  lock.unlock();
  auto context = std::make_shared<const TlsContext>(settings);
  lock.lock();
  known.emplace_back(settings.tls, context);
  return context;
}

TlsContext::TlsContext(const Settings& settings)
    : mode_(settings.tls.mode), context_(nullptr, free_in_time<SSL_CTX_free>) {
  OpensslUse::start();
  const OpensslUse use;
  use.require_in_time();
  ERR_clear_error();
  context_.reset(SSL_CTX_new(TLS_method()));
  if (!context_ || SSL_CTX_set_min_proto_version(get(), TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(get(), kCipherSuites) != 1)
    fail(TUTTI_UNSUPPORTED, "{} asks for TLS, but this host's OpenSSL refuses version 1.3: {}",
         settings.source_of("TUTTI_TLS"), take_openssl_error());
  // A ticket that nobody reads would turn the closing of a socket into a reset.
  SSL_CTX_set_num_tickets(get(), 0);
  SSL_CTX_set_session_cache_mode(get(), SSL_SESS_CACHE_OFF);
  // The host's configuration may allow a shared key without a fresh exchange.
  SSL_CTX_clear_options(get(), SSL_OP_ALLOW_NO_DHE_KEX);
  // With a shared key no authority is trusted, so no certificate can stand in for it.
  SSL_CTX_set_verify(get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  if (mode_ == TlsMode::certificates) load_certificates(settings.tls, settings.source_of("TUTTI_TLS"));
}

void TlsContext::load_certificates(const TlsChoice& choice, const std::string& source) const {
  const auto require = [&](int result, std::string_view what, const std::string& path, std::string_view fix) {
    if (result != 1)
      fail(TUTTI_INVALID_ARGUMENT, "cannot use the {} '{}' from {}: {}; give {}", what, path, source,
           take_openssl_error(), fix);
  };
  SSL_CTX_set_default_passwd_cb(get(), refuse_passphrase);
  require(SSL_CTX_use_certificate_chain_file(get(), choice.certificate.c_str()), "certificate",
          choice.certificate, "a PEM file");
  constexpr std::string_view kKey = "the certificate's own key, in a PEM file without a passphrase";
  require(SSL_CTX_use_PrivateKey_file(get(), choice.key.c_str(), SSL_FILETYPE_PEM), "key", choice.key, kKey);
  require(SSL_CTX_check_private_key(get()), "key", choice.key, kKey);
  for (const std::string& path : choice.authorities) {
    std::error_code unused;
    const bool is_folder = std::filesystem::is_directory(path, unused);
    // A folder is read as peers come, when the process may have moved.
    const std::string whole = std::filesystem::absolute(path, unused);
    require(SSL_CTX_load_verify_locations(get(), is_folder ? nullptr : path.c_str(),
                                          is_folder ? whole.c_str() : nullptr),
            "authority", path, "a PEM file, or a folder that `openssl rehash` has prepared");
  }
}

}  // namespace tutti::core
