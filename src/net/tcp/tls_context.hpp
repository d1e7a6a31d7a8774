// What TUTTI_TLS asks for, loaded into OpenSSL. All connections of a listener or a rank share one.
#pragma once

#include <openssl/ossl_typ.h>

#include <memory>
#include <string>

#include "base/settings.hpp"

namespace tutti::core {

class TlsContext {
 public:
  // Null if TLS is off, and then OpenSSL is left alone. Throws if the settings cannot be obeyed. Equal
  // settings share one while it lives, so their files may have gone meanwhile.
  static std::shared_ptr<const TlsContext> of(const Settings& settings);

  explicit TlsContext(const Settings& settings);

  TlsMode mode() const { return mode_; }
  SSL_CTX* get() const { return context_.get(); }

 private:
  void load_certificates(const TlsChoice& choice, const std::string& source) const;

  TlsMode mode_;
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
};

inline TlsMode mode_of(const std::shared_ptr<const TlsContext>& tls) {
  return tls ? tls->mode() : TlsMode::off;
}

// The first of this thread's errors in OpenSSL, which forgets them all.
std::string take_openssl_error();

}  // namespace tutti::core
