#include "transport/tcp/lingering.hpp"

#include <atomic>
#include <climits>
#include <list>

#include "transport/switchboard.hpp"
#include "transport/tcp/socket.hpp"

namespace tutti::core {
namespace {

class Lingering final : public Switchboard::Client {
 public:
  explicit Lingering(const std::shared_ptr<Switchboard>& board) : subscription_(board, *this) {}

  bool inherited() const { return mark_.inherited(); }
  void add(Descriptor socket, Seconds patience) {
    sockets_.push_back({std::move(socket), Clock::now(), patience});
  }

  bool watch(std::vector<pollfd>& /*watched*/) override { return !sockets_.empty(); }

  void attend() override {
    sockets_.remove_if([](const Entry& entry) {
      // Discarding the input lets a peer that lingers too finish.
      while (recv(entry.socket.get(), nullptr, INT_MAX, MSG_TRUNC) > 0) {
      }
      return is_drained(entry.socket) || Clock::now() - entry.since > entry.patience;
    });
  }

  bool may_exit(Seconds /*waited*/) override {
    attend();
    return sockets_.empty();
  }

 private:
  struct Entry {
    Descriptor socket;
    Clock::time_point since;
    Seconds patience;
  };

  ProcessMark mark_;
  std::list<Entry> sockets_;
  Switchboard::Subscription subscription_;
};

}  // namespace

void close_when_drained(Descriptor socket, Seconds patience) {
  // Never destroyed, since the switchboard cannot end its own thread.
  static std::atomic<Lingering*> lingering{nullptr};
  shutdown(socket.get(), SHUT_WR);
  const auto board = Switchboard::of_this_process();
  const auto lock = board->lock();
  if (lingering == nullptr || lingering.load()->inherited()) lingering = new Lingering(board);
  lingering.load()->add(std::move(socket), patience);
  board->nudge();
}

}  // namespace tutti::core
