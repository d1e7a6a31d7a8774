// One socket for both directions. Whichever side writes first connects to the other.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/rate_limiter.hpp"
#include "net/link.hpp"
#include "net/tcp/connector.hpp"
#include "net/tcp/listener.hpp"
#include "net/tcp/send_progress.hpp"

namespace tutti::core {

class TcpLink final : public Link {
 public:
  explicit TcpLink(TcpStream connected);
  // If both sides connect at once, the connection of the one that `prevails` is kept.
  TcpLink(std::function<ConnectTarget()> target, bool prevails)
      : target_(std::move(target)), prevails_(prevails) {}

  // The peer has connected. Unlike the rest, this runs on the event loop.
  void accept(const Listener::Admit& admit);

  std::size_t write(std::span<const iovec> parts) override;
  void coalesce_writes(bool on) override;
  void acknowledge_now() override;
  std::size_t read(std::span<const iovec> parts) override;
  // Any thread may ask.
  bool drained() override {
    return !connected_.load(std::memory_order_acquire) || is_drained(stream_.socket());
  }
  bool may_deliver() const override;
  void watch(std::vector<pollfd>& watched, short events) const override;
  std::string fault() const override;
  // Whether the fault lies in the two sides' settings for TLS.
  bool is_mismatched() const { return is_mismatched_.load(std::memory_order_acquire); }

  // Moves what has come into memory, so that the peer's socket empties although nobody reads. Adds the socket
  // if more may come. Any thread may call it.
  void absorb(std::vector<pollfd>& watched);
  // For a reader that asks for a header before every body, so that bodies of middling length need no call of
  // their own.
  void read_far_ahead();

  // For a link that the job can do without. Returns whether it is connected, and any thread may call it.
  bool try_to_connect();
  bool has_tried_to_connect() const { return phase_.load(std::memory_order_acquire) != Phase::idle; }
  // Once it is connected.
  SendProgress progress() const { return send_progress(stream_.socket()); }

 private:
  enum class Phase : std::uint8_t { idle, connecting, accepting, accepted };
  // Below this, one plain call and a copy are quicker than a call with several parts.
  static constexpr std::size_t kShort = 4096;
  static constexpr std::size_t kFarAhead = 20 * kKiB;

  bool is_connected(bool wants_to_write) {
    return connected_.load(std::memory_order_relaxed) || connect(wants_to_write);
  }
  bool connect(bool wants_to_write);
  std::size_t outcome(ssize_t moved, bool reading);
  std::size_t take_unread(std::span<const iovec> parts);

  std::function<ConnectTarget()> target_;
  bool prevails_ = false;
  std::atomic<Phase> phase_{Phase::idle};
  // Belongs to the event loop until the connection is accepted.
  TcpStream incoming_;
  std::optional<Connector> connector_;

  // Keeps absorb() apart from the link's user.
  mutable std::mutex mutex_;
  TcpStream stream_;
  std::atomic<bool> connected_{false};
  bool ended_ = false;
  mutable std::string fault_;
  std::atomic<bool> is_mismatched_{false};
  mutable RateLimiter silence_checks_;

  std::size_t read_ahead_bytes_ = kShort;
  std::unique_ptr<std::byte[]> read_ahead_;
  std::vector<std::byte> absorbed_;
  // The rest of what `read_ahead_` or `absorbed_` holds.
  std::span<const std::byte> unread_;
};

}  // namespace tutti::core
