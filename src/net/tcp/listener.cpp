#include "net/tcp/listener.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "base/error.hpp"
#include "base/network_text.hpp"
#include "net/tcp/handshake.hpp"

namespace tutti::core {
namespace {

// Beyond this the oldest connection that has not named a realm is dropped. A real peer connects again.
constexpr std::size_t kMostPending = 128;
constexpr Seconds kLongestHandshake{10};
constexpr Seconds kLongestStarvation{0.5};

}  // namespace

class Listener::SharedPort final : public EventLoop::Client {
 public:
  // Call it with the event loop locked.
  static std::shared_ptr<SharedPort> at(const ListenSpec& listen_spec,
                                        const std::shared_ptr<EventLoop>& loop) {
    struct Known {
      ListenSpec listen_spec;
      ProcessMark mark;
      std::weak_ptr<SharedPort> shared_port;
    };
    auto& known = immortal<std::vector<Known>>();
    {
      const std::lock_guard lock(process_mutex());
      std::erase_if(known,
                    [](const Known& entry) { return entry.mark.inherited() || entry.shared_port.expired(); });
      if (const auto entry = std::ranges::find(known, listen_spec, &Known::listen_spec); entry != known.end())
        return entry->shared_port.lock();
    }
    auto shared_port = std::make_shared<SharedPort>(listen_spec, loop);
    const std::lock_guard lock(process_mutex());
    known.push_back({listen_spec, {}, shared_port});
    return shared_port;
  }

  SharedPort(const ListenSpec& listen_spec, const std::shared_ptr<EventLoop>& loop)
      : socket_(listen_at(listen_spec)), address_(local_address(socket_)), subscription_(loop, *this) {}

  // Frees the port at once, even while a poll holds the socket.
  ~SharedPort() override { shutdown(socket_.get(), SHUT_RDWR); }

  const Address& address() const { return address_; }
  bool is_starved() const { return starved_ && Clock::now() - starved_since_ > kLongestStarvation; }
  std::map<std::uint64_t, Handler>& handlers() { return handlers_; }

  bool watch(std::vector<pollfd>& watched) override {
    // Out of descriptors, the socket would stay readable.
    if (!starved_) watched.push_back({socket_.get(), POLLIN, 0});
    for (const Pending& pending : pending_) watched.push_back(pending.stream.awaited());
    return starved_ || !pending_.empty();
  }

  void attend() override {
    pending_.remove_if([&](Pending& pending) { return !receive(pending); });
    for (std::size_t count = 0; count < kMostPending; ++count) {
      Descriptor accepted = accept_from(socket_);
      const bool lacks_descriptors = !accepted && (errno == EMFILE || errno == ENFILE);
      // The kernel says so even if nobody is waiting.
      pollfd waiting{socket_.get(), POLLIN, 0};
      if (!std::exchange(starved_, lacks_descriptors && poll(&waiting, 1, 0) > 0))
        starved_since_ = Clock::now();
      if (!accepted) return;
      Pending pending{TcpStream(std::move(accepted))};
      if (!receive(pending)) continue;
      if (pending_.size() == kMostPending) {
        const auto silent =
            std::ranges::find_if(pending_, [](const Pending& old) { return !old.hello.is_whole(); });
        pending_.erase(silent == pending_.end() ? pending_.begin() : silent);
      }
      pending_.push_back(std::move(pending));
    }
  }

 private:
  struct Pending {
    TcpStream stream;
    Address origin = peer_address(stream.socket());
    Clock::time_point since = Clock::now();
    Awaited<Hello> hello{};
    Answer answer{};
    Awaited<std::uint64_t> proof{};
    bool is_secured = false;
    Awaited<std::uint64_t> second_proof{};
  };

  // These return whether the handshake goes on.
  bool receive(Pending& pending) try {
    const Hello& hello = pending.hello.message;
    const bool had_hello = pending.hello.is_whole();
    if (!had_hello && (!pending.hello.read(pending.stream) || hello.magic != kHandshakeMagic)) return false;
    const bool is_in_time = Clock::now() - pending.since < kLongestHandshake;
    if (!pending.hello.is_whole()) return is_in_time;

    const auto handler = hello.version == kWireVersion ? handlers_.find(hello.realm) : handlers_.end();
    if (handler == handlers_.end()) {
      if (!had_hello) send_whole(pending.stream, Answer{});
      return false;
    }
    if (had_hello) return receive_proofs(pending, handler->second) && is_in_time;
    pending.answer = {.tls = mode_of(handler->second.tls), .knows_realm = 1, .challenge = random_word()};
    pending.answer.proof =
        proof_of("listener", handler->second.secret_of(hello.topic), hello, pending.answer);
    return send_whole(pending.stream, pending.answer);
  } catch (const Error&) {
    // OpenSSL has run out of memory, and the peer connects again.
    return false;
  }

  static bool receive_proofs(Pending& pending, const Handler& handler) {
    const Hello& hello = pending.hello.message;
    if (!pending.proof.is_whole()) {
      if (!pending.proof.read(pending.stream)) return false;
      if (!pending.proof.is_whole()) return true;
      const Secret secret = handler.secret_of(hello.topic);
      if (pending.proof.message != proof_of("connector", secret, hello, pending.answer)) return false;
      if (hello.tls != mode_of(handler.tls))
        return mismatch(pending, handler, tls_modes_differ(hello.tls, mode_of(handler.tls)));
      if (!handler.tls) return hand_over(pending, handler);
      pending.stream.start_tls(*handler.tls, TlsSession::Side::listener, secret);
    }
    if (receive_in_tls(pending, handler)) return true;
    return pending.stream.has_tls_failed() &&
           mismatch(pending, handler, tls_refused(pending.stream.tls()->failure()));
  }

  static bool receive_in_tls(Pending& pending, const Handler& handler) {
    TlsSession& session = *pending.stream.tls();
    const Secret secret = handler.secret_of(pending.hello.message.topic);
    if (!pending.is_secured) {
      if (const ssize_t result = session.shake_hands(); result <= 0) return result < 0 && would_block();
      pending.is_secured = true;
      if (!send_whole(pending.stream, proof_of("listener", secret, session))) return false;
    }
    if (!pending.second_proof.read(pending.stream)) return false;
    if (!pending.second_proof.is_whole()) return true;
    return pending.second_proof.message == proof_of("connector", secret, session)
               ? hand_over(pending, handler)
               : mismatch(pending, handler, tls_refused(kNotTheSameSession));
  }

  static bool hand_over(Pending& pending, const Handler& handler) {
    handler.receive(pending.hello.message.topic, [&] {
      send_whole(pending.stream, Admission::admit);
      return std::move(pending.stream);
    });
    if (pending.stream) send_whole(pending.stream, Admission::refused);
    return false;
  }

  static bool mismatch(const Pending& pending, const Handler& handler, std::string_view reason) {
    if (handler.note_mismatch)
      handler.note_mismatch(pending.hello.message.topic,
                            {TUTTI_MISMATCH, fmt::format("a rank at {} cannot join: {}",
                                                         describe_ip(pending.origin.ip), reason)});
    return false;
  }

  Descriptor socket_;
  Address address_;
  std::map<std::uint64_t, Handler> handlers_;
  std::list<Pending> pending_;
  bool starved_ = false;
  Clock::time_point starved_since_;
  EventLoop::Subscription subscription_;
};

Listener::Listener(const ListenSpec& listen_spec, std::uint64_t realm, Handler handler)
    : loop_(EventLoop::of_this_process()), realm_(realm) {
  const auto lock = loop_->lock();
  const auto shared_port = SharedPort::at(listen_spec, loop_);
  if (!shared_port->handlers().emplace(realm, std::move(handler)).second)
    fail(TUTTI_MISMATCH, "two callers in this process joined as rank 0; give each rank to exactly one");
  shared_port_ = shared_port;
}

Listener::~Listener() {
  const auto lock = loop_->lock();
  shared_port_->handlers().erase(realm_);
  shared_port_.reset();
}

std::optional<Error> Listener::trouble() const {
  const auto lock = loop_->lock();
  if (!shared_port_->is_starved()) return std::nullopt;
  return Error(
      TUTTI_SYSTEM_ERROR,
      fmt::format(
          "process {} cannot accept a connection: too many open files; raise the limit with `ulimit -n`",
          getpid()));
}

const Address& Listener::address() const { return shared_port_->address(); }

}  // namespace tutti::core
