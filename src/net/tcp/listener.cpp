#include "net/tcp/listener.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "base/error.hpp"
#include "net/tcp/handshake.hpp"

namespace tutti::core {
namespace {

// Beyond this the oldest caller that has not named a realm is dropped. A real one calls again.
constexpr std::size_t kMaxCallers = 128;
constexpr Seconds kLongestVisit{10};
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
    // Never destroyed: threads may still use it while the process exits.
    static auto* const known = new std::vector<Known>;
    {
      const std::lock_guard lock(process_mutex());
      std::erase_if(*known,
                    [](const Known& entry) { return entry.mark.inherited() || entry.shared_port.expired(); });
      if (const auto entry = std::ranges::find(*known, listen_spec, &Known::listen_spec);
          entry != known->end())
        return entry->shared_port.lock();
    }
    auto shared_port = std::make_shared<SharedPort>(listen_spec, loop);
    const std::lock_guard lock(process_mutex());
    known->push_back({listen_spec, {}, shared_port});
    return shared_port;
  }

  SharedPort(const ListenSpec& listen_spec, const std::shared_ptr<EventLoop>& loop)
      : socket_(listen_at(listen_spec)), address_(local_address(socket_)), subscription_(loop, *this) {}

  // Frees the port at once, even while a poll holds the socket.
  ~SharedPort() override { shutdown(socket_.get(), SHUT_RDWR); }

  const Address& address() const { return address_; }
  bool is_overwhelmed() const { return starved_ && Clock::now() - starved_since_ > kLongestStarvation; }
  std::map<std::uint64_t, Keeper>& keepers() { return keepers_; }

  bool watch(std::vector<pollfd>& watched) override {
    // Out of descriptors, the socket would stay readable.
    if (!starved_) watched.push_back({socket_.get(), POLLIN, 0});
    for (const Caller& caller : callers_) watched.push_back({caller.socket.get(), POLLIN, 0});
    return starved_ || !callers_.empty();
  }

  void attend() override {
    callers_.remove_if([&](Caller& caller) { return !receive(caller); });
    for (std::size_t count = 0; count < kMaxCallers; ++count) {
      Caller caller{accept_from(socket_)};
      const bool lacks_descriptors = !caller.socket && (errno == EMFILE || errno == ENFILE);
      // The kernel says so even if nobody is waiting.
      pollfd waiting{socket_.get(), POLLIN, 0};
      if (!std::exchange(starved_, lacks_descriptors && poll(&waiting, 1, 0) > 0))
        starved_since_ = Clock::now();
      if (!caller.socket) return;
      if (!receive(caller)) continue;
      if (callers_.size() == kMaxCallers) {
        const auto silent =
            std::ranges::find_if(callers_, [](const Caller& old) { return !old.hello.is_whole(); });
        callers_.erase(silent == callers_.end() ? callers_.begin() : silent);
      }
      callers_.push_back(std::move(caller));
    }
  }

 private:
  struct Caller {
    Descriptor socket;
    Clock::time_point since = Clock::now();
    Awaited<Hello> hello{};
    Answer answer{};
    Awaited<std::uint64_t> proof{};
  };

  // Returns whether the visit goes on.
  bool receive(Caller& caller) {
    const bool had_greeted = caller.hello.is_whole();
    if (!(had_greeted ? caller.proof.read(caller.socket) : caller.hello.read(caller.socket))) return false;
    const Hello& hello = caller.hello.message;
    if (hello.magic != kHandshakeMagic) return false;
    if (!(had_greeted ? caller.proof.is_whole() : caller.hello.is_whole()))
      return Clock::now() - caller.since < kLongestVisit;

    const auto keeper = hello.version == kWireVersion ? keepers_.find(hello.realm) : keepers_.end();
    if (keeper == keepers_.end()) {
      if (!had_greeted) send_whole(caller.socket, Answer{});
      return false;
    }
    const Secret secret = keeper->second.secret_of(hello.topic);
    if (!had_greeted) {
      caller.answer = {.knows_realm = 1, .challenge = random_word()};
      caller.answer.proof = proof_of("door", secret, hello, caller.answer);
      return send_whole(caller.socket, caller.answer);
    }
    if (caller.proof.message != proof_of("caller", secret, hello, caller.answer)) return false;
    keeper->second.receive(hello.topic, [&] {
      send_whole(caller.socket, Admission::admit);
      return std::move(caller.socket);
    });
    if (caller.socket) send_whole(caller.socket, Admission::refused);
    return false;
  }

  Descriptor socket_;
  Address address_;
  std::map<std::uint64_t, Keeper> keepers_;
  std::list<Caller> callers_;
  bool starved_ = false;
  Clock::time_point starved_since_;
  EventLoop::Subscription subscription_;
};

Listener::Listener(const ListenSpec& listen_spec, std::uint64_t realm, Keeper keeper)
    : loop_(EventLoop::of_this_process()), realm_(realm) {
  const auto lock = loop_->lock();
  const auto shared_port = SharedPort::at(listen_spec, loop_);
  if (!shared_port->keepers().emplace(realm, std::move(keeper)).second)
    fail(TUTTI_MISMATCH, "two callers in this process joined as rank 0; give each rank to exactly one");
  shared_port_ = shared_port;
}

Listener::~Listener() {
  const auto lock = loop_->lock();
  shared_port_->keepers().erase(realm_);
  shared_port_.reset();
}

std::optional<Error> Listener::trouble() const {
  const auto lock = loop_->lock();
  if (!shared_port_->is_overwhelmed()) return std::nullopt;
  return Error(
      TUTTI_SYSTEM_ERROR,
      fmt::format(
          "process {} cannot accept a connection: too many open files; raise the limit with `ulimit -n`",
          getpid()));
}

const Address& Listener::address() const { return shared_port_->address(); }

}  // namespace tutti::core
