#include "net/tcp/listener.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "base/error.hpp"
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
    for (const Pending& pending : pending_) watched.push_back({pending.socket.get(), POLLIN, 0});
    return starved_ || !pending_.empty();
  }

  void attend() override {
    pending_.remove_if([&](Pending& pending) { return !receive(pending); });
    for (std::size_t count = 0; count < kMostPending; ++count) {
      Pending pending{accept_from(socket_)};
      const bool lacks_descriptors = !pending.socket && (errno == EMFILE || errno == ENFILE);
      // The kernel says so even if nobody is waiting.
      pollfd waiting{socket_.get(), POLLIN, 0};
      if (!std::exchange(starved_, lacks_descriptors && poll(&waiting, 1, 0) > 0))
        starved_since_ = Clock::now();
      if (!pending.socket) return;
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
    Descriptor socket;
    Clock::time_point since = Clock::now();
    Awaited<Hello> hello{};
    Answer answer{};
    Awaited<std::uint64_t> proof{};
  };

  // Returns whether the handshake goes on.
  bool receive(Pending& pending) {
    const bool had_hello = pending.hello.is_whole();
    if (!(had_hello ? pending.proof.read(pending.socket) : pending.hello.read(pending.socket))) return false;
    const Hello& hello = pending.hello.message;
    if (hello.magic != kHandshakeMagic) return false;
    if (!(had_hello ? pending.proof.is_whole() : pending.hello.is_whole()))
      return Clock::now() - pending.since < kLongestHandshake;

    const auto handler = hello.version == kWireVersion ? handlers_.find(hello.realm) : handlers_.end();
    if (handler == handlers_.end()) {
      if (!had_hello) send_whole(pending.socket, Answer{});
      return false;
    }
    const Secret secret = handler->second.secret_of(hello.topic);
    if (!had_hello) {
      pending.answer = {.knows_realm = 1, .challenge = random_word()};
      pending.answer.proof = proof_of("listener", secret, hello, pending.answer);
      return send_whole(pending.socket, pending.answer);
    }
    if (pending.proof.message != proof_of("connector", secret, hello, pending.answer)) return false;
    handler->second.receive(hello.topic, [&] {
      send_whole(pending.socket, Admission::admit);
      return std::move(pending.socket);
    });
    if (pending.socket) send_whole(pending.socket, Admission::refused);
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
