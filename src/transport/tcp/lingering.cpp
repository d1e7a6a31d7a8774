#include "transport/tcp/lingering.hpp"

#include <atomic>
#include <climits>
#include <list>
#include <thread>

#include "transport/switchboard.hpp"
#include "transport/tcp/socket.hpp"

namespace tutti::core {
namespace {

class Lingering;

// Guarded by the switchboard's lock.
std::atomic<Lingering*> present_lingering{nullptr};

// It ends itself once it has nothing left to do.
class Lingering final : public Switchboard::Client {
 public:
  explicit Lingering(const std::shared_ptr<Switchboard>& board) : subscription_(board, *this) {}

  bool inherited() const { return mark_.inherited(); }
  void add(Descriptor socket, Seconds patience) {
    sockets_.push_back({std::move(socket), Clock::now(), patience});
  }

  bool watch(std::vector<pollfd>& /*watched*/) override { return present_lingering == this; }

  void attend() override {
    if (!sweep() || present_lingering != this) return;
    // It may be the last client, and the switchboard cannot end its own thread.
    std::thread([this] {
      const auto board = Switchboard::of_this_process();
      const auto lock = board->lock();
      delete this;
    }).detach();
    present_lingering = nullptr;
  }

  bool may_exit(Seconds /*waited*/) override { return sweep(); }

 private:
  struct Entry {
    Descriptor socket;
    Clock::time_point since;
    Seconds patience;
  };

  // Returns whether none is left.
  bool sweep() {
    sockets_.remove_if([](const Entry& entry) {
      // Discarding the input lets a peer that lingers too finish.
      while (recv(entry.socket.get(), nullptr, INT_MAX, MSG_TRUNC) > 0) {
      }
      return is_drained(entry.socket) || Clock::now() - entry.since > entry.patience;
    });
    return sockets_.empty();
  }

  ProcessMark mark_;
  std::list<Entry> sockets_;
  Switchboard::Subscription subscription_;
};

}  // namespace

void close_when_drained(Descriptor socket, Seconds patience) {
  shutdown(socket.get(), SHUT_WR);
  const auto board = Switchboard::of_this_process();
  const auto lock = board->lock();
  if (present_lingering == nullptr || present_lingering.load()->inherited())
    present_lingering = new Lingering(board);
  present_lingering.load()->add(std::move(socket), patience);
  board->nudge();
}

}  // namespace tutti::core
