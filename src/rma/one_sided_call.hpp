// Puts, gets and signals, which the peer takes no part in, and the wait for its signals.
#pragma once

#include "rma/peer_wait.hpp"

namespace tutti::core {

struct OneSidedArguments {
  // Any but send and recv.
  using Kind = PeerCall::Kind;

  Kind kind;
  int peer;
  int signal = 0;
  // Of elements, or of the signals to wait for.
  std::size_t count = 0;
  const void* data = nullptr;
  tutti_type type = TUTTI_U8;
  const Window* window = nullptr;
  std::size_t offset = 0;
};

class OneSidedCall final : public PeerWait {
 public:
  OneSidedCall(Engine& engine, const OneSidedArguments& arguments);

  void enlist() noexcept override;
  Progress progress() override;
  bool is_short() const override { return data_.size() <= kShortCallBytes; }
  Futex* futex() override;
  void inspect(Seconds stalled) override;
  std::string describe() const override { return summary().describe(words()); }
  int blocker() const override { return call_.peer; }

 private:
  using Kind = OneSidedArguments::Kind;

  Peers awaited() override;
  StallCause stall_cause(std::span<const int> peers) override;
  PeerCall summary() const;

  Sequencer& sequencer() const { return engine_.order_by_peer[call_.peer].sequencer; }
  bool is_queued() const { return !begun_ && call_.kind != Kind::wait_signal; }
  void begin();
  void move_directly() const;
  void add_frames(WindowLink& link);
  std::uint64_t signals_received() const;
  bool is_complete(const WindowLink* link) const;

  const OneSidedArguments call_;
  std::shared_ptr<const Window> window_;
  std::span<std::byte> data_;
  WindowAddress address_;
  // How many signals must have come since the communicator was made.
  std::uint64_t goal_ = 0;
  // All but a wait take effect in the order of their tickets.
  Ticket ticket_;
  WindowLink::Mark mark_;
  bool begun_ = false;
};

}  // namespace tutti::core
