#include "net/tcp/tcp_link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "net/parts.hpp"

namespace tutti::core {
namespace {

// The kernel would hold it back for 40 ms.
void send_acknowledgement(const Descriptor& socket) {
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

}  // namespace

TcpLink::TcpLink(TcpStream connected) : phase_(Phase::accepted), incoming_(std::move(connected)) {}

void TcpLink::accept(const Listener::Admit& admit) {
  Phase phase = Phase::idle;
  if (!phase_.compare_exchange_strong(phase, Phase::accepting, std::memory_order_acq_rel)) {
    if (prevails_ || phase != Phase::connecting) return;
    phase_.store(Phase::accepting, std::memory_order_release);
  }
  incoming_ = admit();
  phase_.store(Phase::accepted, std::memory_order_release);
}

bool TcpLink::connect(bool wants_to_write) {
  Phase phase = phase_.load(std::memory_order_acquire);
  if (phase == Phase::idle && wants_to_write &&
      phase_.compare_exchange_strong(phase, Phase::connecting, std::memory_order_acq_rel))
    connector_.emplace(target_());
  if (phase == Phase::accepted) {
    stream_ = std::move(incoming_);
    fault_.clear();
  } else {
    const Connector::State state = connector_ ? connector_->advance() : Connector::State::connecting;
    if (!connector_ || state < Connector::State::admit) return false;
    if (state == Connector::State::failed) fault_ = "cannot connect to " + connector_->fault();
    is_mismatched_.store(connector_->is_mismatched(), std::memory_order_release);
    if (state == Connector::State::admit) stream_ = connector_->take_stream();
  }
  connector_.reset();
  return connected_ = static_cast<bool>(stream_);
}

bool TcpLink::try_to_connect() {
  if (connected_.load(std::memory_order_acquire)) return true;
  const std::lock_guard lock(mutex_);
  try {
    return is_connected(true);
  } catch (const Error&) {
    connector_.reset();
    return false;
  }
}

std::size_t TcpLink::write(std::span<const iovec> parts) {
  const std::lock_guard lock(mutex_);
  if (!is_connected(true)) return 0;
  const std::size_t bytes = total_bytes(parts);
  if (bytes > kShort) return outcome(stream_.send(parts), false);
  std::array<std::byte, kShort> joined;
  std::byte* end = joined.data();
  for (const iovec& part : parts)
    end = std::copy_n(static_cast<const std::byte*>(part.iov_base), part.iov_len, end);
  const iovec whole{joined.data(), bytes};
  return outcome(stream_.send({&whole, 1}), false);
}

// This is Nagle's algorithm. Turning it off sends what it has held.
void TcpLink::coalesce_writes(bool on) {
  const std::lock_guard lock(mutex_);
  const int sends_at_once = on ? 0 : 1;
  if (connected_)
    setsockopt(stream_.socket().get(), IPPROTO_TCP, TCP_NODELAY, &sends_at_once, sizeof sends_at_once);
}

void TcpLink::acknowledge_now() {
  const std::lock_guard lock(mutex_);
  if (connected_) send_acknowledgement(stream_.socket());
}

std::size_t TcpLink::read(std::span<const iovec> parts) {
  const std::lock_guard lock(mutex_);
  if (!unread_.empty()) return take_unread(parts);
  if (ended_ || !is_connected(false)) return 0;
  // TLS reads ahead by itself.
  if (stream_.tls() != nullptr || total_bytes(parts) > kShort) return outcome(stream_.receive(parts), true);
  if (!read_ahead_) read_ahead_ = std::make_unique_for_overwrite<std::byte[]>(read_ahead_bytes_);
  const iovec room{read_ahead_.get(), read_ahead_bytes_};
  unread_ = {read_ahead_.get(), outcome(stream_.receive({&room, 1}), true)};
  return take_unread(parts);
}

void TcpLink::read_far_ahead() {
  const std::lock_guard lock(mutex_);
  if (!read_ahead_) read_ahead_bytes_ = kFarAhead;
}

void TcpLink::absorb(std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  if (!connected_ && (phase_.load(std::memory_order_acquire) != Phase::accepted || !connect(false))) return;
  if (const std::size_t waiting = stream_.most_waiting(); waiting > 0) {
    const std::size_t unread = unread_.size();
    if (unread == 0 || absorbed_.empty() || &unread_.back() != &absorbed_.back())
      absorbed_.assign(unread_.begin(), unread_.end());
    const std::size_t before = absorbed_.size();
    absorbed_.resize(before + waiting);
    const iovec room{&absorbed_[before], waiting};
    const std::size_t bytes = std::max<ssize_t>(stream_.receive({&room, 1}), 0);
    absorbed_.resize(before + bytes);
    unread_ = std::span(absorbed_).last(unread + bytes);
  }
  send_acknowledgement(stream_.socket());
  if (stream_.has_tls_failed()) return;
  char next = 0;
  if (const ssize_t more = recv(stream_.socket().get(), &next, 1, MSG_PEEK);
      more > 0 || (more < 0 && would_block()))
    watched.push_back({stream_.socket().get(), POLLIN, 0});
}

std::size_t TcpLink::take_unread(std::span<const iovec> parts) {
  const std::size_t before = unread_.size();
  for (const iovec& part : parts) {
    const std::size_t bytes = std::min(part.iov_len, unread_.size());
    std::copy_n(unread_.data(), bytes, static_cast<std::byte*>(part.iov_base));
    unread_ = unread_.subspan(bytes);
  }
  return before - unread_.size();
}

std::size_t TcpLink::outcome(ssize_t moved, bool reading) {
  if (moved > 0) return moved;
  if (moved < 0 && would_block()) return 0;
  if (stream_.has_tls_failed())
    fault_ = "TLS has found data damaged or altered on the way: " + stream_.tls()->failure();
  else if (fault_.empty())
    fault_ = moved == 0 ? "the connection was closed"
                        : "the connection broke: " + std::generic_category().message(errno);
  ended_ |= reading;
  return 0;
}

std::string TcpLink::fault() const {
  const std::lock_guard lock(mutex_);
  if (fault_.empty() && connected_ && silence_checks_.is_due() && is_cut_off(stream_.socket()))
    fault_ = fmt::format("its host has been silent for {} s", kLongestSilence.count());
  return fault_;
}

bool TcpLink::may_deliver() const {
  const std::lock_guard lock(mutex_);
  if (fault_.empty())
    return connector_ || phase_.load(std::memory_order_acquire) > Phase::connecting || connected_;
  // A write can fail while there is still something to read.
  char next = 0;
  return !unread_.empty() || stream_.holds_input() ||
         (connected_ && !ended_ && recv(stream_.socket().get(), &next, 1, MSG_PEEK) > 0);
}

void TcpLink::watch(std::vector<pollfd>& watched, short events) const {
  const std::lock_guard lock(mutex_);
  if (connected_) {
    // Bytes in memory do not show on the socket, but room to write nearly always does.
    if ((!unread_.empty() || stream_.holds_input()) && (events & POLLIN) != 0) events |= POLLOUT;
    // A broken socket is always ready.
    if (fault_.empty()) watched.push_back({stream_.socket().get(), events, 0});
  } else if (phase_.load(std::memory_order_acquire) == Phase::accepted) {
    watched.push_back({incoming_.socket().get(), events, 0});
  } else if (connector_) {
    watched.push_back(connector_->watched());
  }
}

}  // namespace tutti::core
