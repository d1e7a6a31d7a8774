#include "net/tcp/listener.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "base/error.hpp"
#include "net/tcp/handshake.hpp"

namespace tutti::core {
namespace {

// Beyond this the oldest visitor that has not named a realm is dropped. A real one calls again.
constexpr std::size_t kMaxVisitors = 128;
constexpr Seconds kLongestVisit{10};
constexpr Seconds kLongestStarvation{0.5};

}  // namespace

class Door::Listener final : public Switchboard::Client {
 public:
  // Call it with the switchboard locked.
  static std::shared_ptr<Listener> at(const Frontage& frontage, const std::shared_ptr<Switchboard>& board) {
    struct Known {
      Frontage frontage;
      ProcessMark mark;
      std::weak_ptr<Listener> listener;
    };
    // Never destroyed: threads may still use it while the process exits.
    static auto* const known = new std::vector<Known>;
    {
      const std::lock_guard lock(process_mutex());
      std::erase_if(*known,
                    [](const Known& entry) { return entry.mark.inherited() || entry.listener.expired(); });
      if (const auto entry = std::ranges::find(*known, frontage, &Known::frontage); entry != known->end())
        return entry->listener.lock();
    }
    auto listener = std::make_shared<Listener>(frontage, board);
    const std::lock_guard lock(process_mutex());
    known->push_back({frontage, {}, listener});
    return listener;
  }

  Listener(const Frontage& frontage, const std::shared_ptr<Switchboard>& board)
      : socket_(listen_at(frontage)), address_(local_address(socket_)), subscription_(board, *this) {}

  // Frees the port at once, even while a poll holds the socket.
  ~Listener() override { shutdown(socket_.get(), SHUT_RDWR); }

  const Address& address() const { return address_; }
  bool is_overwhelmed() const { return starved_ && Clock::now() - starved_since_ > kLongestStarvation; }
  std::map<std::uint64_t, Keeper>& keepers() { return keepers_; }

  bool watch(std::vector<pollfd>& watched) override {
    // Out of descriptors, the socket would stay readable.
    if (!starved_) watched.push_back({socket_.get(), POLLIN, 0});
    for (const Visitor& visitor : visitors_) watched.push_back({visitor.socket.get(), POLLIN, 0});
    return starved_ || !visitors_.empty();
  }

  void attend() override {
    visitors_.remove_if([&](Visitor& visitor) { return !hear(visitor); });
    for (std::size_t count = 0; count < kMaxVisitors; ++count) {
      Visitor visitor{accept_from(socket_)};
      const bool lacks_descriptors = !visitor.socket && (errno == EMFILE || errno == ENFILE);
      // The kernel says so even if nobody is waiting.
      pollfd waiting{socket_.get(), POLLIN, 0};
      if (!std::exchange(starved_, lacks_descriptors && poll(&waiting, 1, 0) > 0))
        starved_since_ = Clock::now();
      if (!visitor.socket) return;
      if (!hear(visitor)) continue;
      if (visitors_.size() == kMaxVisitors) {
        const auto silent =
            std::ranges::find_if(visitors_, [](const Visitor& old) { return !old.knock.is_whole(); });
        visitors_.erase(silent == visitors_.end() ? visitors_.begin() : silent);
      }
      visitors_.push_back(std::move(visitor));
    }
  }

 private:
  struct Visitor {
    Descriptor socket;
    Clock::time_point since = Clock::now();
    Awaited<Knock> knock{};
    Answer answer{};
    Awaited<std::uint64_t> proof{};
  };

  // Returns whether the visit goes on.
  bool hear(Visitor& visitor) {
    const bool had_knocked = visitor.knock.is_whole();
    if (!(had_knocked ? visitor.proof.read(visitor.socket) : visitor.knock.read(visitor.socket)))
      return false;
    const Knock& knock = visitor.knock.message;
    if (knock.magic != kHandshakeMagic) return false;
    if (!(had_knocked ? visitor.proof.is_whole() : visitor.knock.is_whole()))
      return Clock::now() - visitor.since < kLongestVisit;

    const auto keeper = knock.version == kWireVersion ? keepers_.find(knock.realm) : keepers_.end();
    if (keeper == keepers_.end()) {
      if (!had_knocked) send_whole(visitor.socket, Answer{});
      return false;
    }
    const Secret secret = keeper->second.secret_of(knock.topic);
    if (!had_knocked) {
      visitor.answer = {.knows_realm = 1, .challenge = random_word()};
      visitor.answer.proof = proof_of("door", secret, knock, visitor.answer);
      return send_whole(visitor.socket, visitor.answer);
    }
    if (visitor.proof.message != proof_of("caller", secret, knock, visitor.answer)) return false;
    keeper->second.receive(knock.topic, [&] {
      send_whole(visitor.socket, Welcome::let_in);
      return std::move(visitor.socket);
    });
    if (visitor.socket) send_whole(visitor.socket, Welcome::turned_away);
    return false;
  }

  Descriptor socket_;
  Address address_;
  std::map<std::uint64_t, Keeper> keepers_;
  std::list<Visitor> visitors_;
  bool starved_ = false;
  Clock::time_point starved_since_;
  Switchboard::Subscription subscription_;
};

Door::Door(const Frontage& frontage, std::uint64_t realm, Keeper keeper)
    : board_(Switchboard::of_this_process()), realm_(realm) {
  const auto lock = board_->lock();
  const auto listener = Listener::at(frontage, board_);
  if (!listener->keepers().emplace(realm, std::move(keeper)).second)
    fail(TUTTI_MISMATCH, "two callers in this process joined as rank 0; give each rank to exactly one");
  listener_ = listener;
}

Door::~Door() {
  const auto lock = board_->lock();
  listener_->keepers().erase(realm_);
  listener_.reset();
}

std::optional<Error> Door::trouble() const {
  const auto lock = board_->lock();
  if (!listener_->is_overwhelmed()) return std::nullopt;
  return Error(
      TUTTI_SYSTEM_ERROR,
      fmt::format(
          "process {} cannot accept a connection: too many open files; raise the limit with `ulimit -n`",
          getpid()));
}

const Address& Door::address() const { return listener_->address(); }

}  // namespace tutti::core
