#include "net/tcp/openssl_use.hpp"

#include <openssl/ssl.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/wait.hpp"

namespace tutti::core {
namespace {

constexpr unsigned kEnded = 1U << 31;
// A forked child counts users that it does not have.
constexpr Seconds kLongestUse{0.2};

// The number of users, beside kEnded.
std::atomic<unsigned> openssl_state{0};
thread_local bool has_ended_openssl = false;

void await_last_user() noexcept try {
  has_ended_openssl = true;
  openssl_state.fetch_or(kEnded, std::memory_order_acq_rel);
  wait_until([] { return openssl_state.load(std::memory_order_acquire) == kEnded; }, kLongestUse);
} catch (const std::exception&) {
  // The process exits all the same.
}

}  // namespace

void OpensslUse::start() {
  static bool has_started = false;
  const std::lock_guard lock(process_mutex());
  if (std::exchange(has_started, true)) return;
  if (OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_LOAD_SSL_STRINGS, nullptr) == 1)
    OPENSSL_atexit(await_last_user);
  else
    openssl_state.fetch_or(kEnded, std::memory_order_acq_rel);
}

OpensslUse::OpensslUse()
    : is_too_late_((openssl_state.fetch_add(1, std::memory_order_acquire) & kEnded) != 0) {}
OpensslUse::~OpensslUse() { openssl_state.fetch_sub(1, std::memory_order_release); }

void OpensslUse::require_in_time() const {
  if (is_too_late_)
    fail(TUTTI_UNSUPPORTED,
         "cannot use TLS, since OpenSSL has ended or could not start; if the process is exiting, make its "
         "calls before `main` returns");
}

bool OpensslUse::must_stay_silent() const {
  if (!is_too_late_) return false;
  if (has_ended_openssl) require_in_time();
  errno = EAGAIN;
  return true;
}

}  // namespace tutti::core
