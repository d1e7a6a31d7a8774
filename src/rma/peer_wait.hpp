// The base of the calls that wait for single peers. It sleeps on their links, and reports those that are lost
// or late.
#pragma once

#include <fmt/format.h>

#include "rma/engine.hpp"
#include "watchdog/stall_timer.hpp"

namespace tutti::core {

class PeerWait : public Call {
 public:
  using Engine = RmaEngine;

  ~PeerWait() override {
    if (lends_memory_) engine_.service.abandon();
  }

  void watch(std::vector<pollfd>& watched) final;
  void inspect(Seconds stalled) override;

 protected:
  explicit PeerWait(Engine& engine, StallTimer::Deadline deadline = StallTimer::Deadline::always)
      : Call(engine.context), engine_(engine), stall_timer_(deadline) {}

  // A vector that keeps its first elements in place, so that an inspection does not allocate.
  using Peers = fmt::basic_memory_buffer<int, kMaxLocalRanks>;

  // The ranks from which the call still needs something. The first is the one that blocks it now.
  virtual Peers awaited() = 0;
  // Why nothing has come from them. There is at least one.
  virtual StallCause stall_cause(std::span<const int> peers) = 0;

  bool is_near(int peer) const { return context_.topology.near(context_.rank, peer); }
  // Moves the traffic with a distant rank, and returns what `is_reached` then says of its link.
  template <class Test>
  bool pump(int peer, Test is_reached) {
    return engine_.service.with(peer, [&](WindowLink& link) {
      const std::uint64_t before = link.moved();
      if (!is_reached(link)) link.pump();
      traffic_ += link.moved() - before;
      return is_reached(link);
    });
  }
  // What progress() returns when it has to stop.
  Progress stop(bool advanced);

  Engine& engine_;
  // A link refers to the caller's memory.
  bool lends_memory_ = false;

 private:
  std::optional<std::string> loss_of(int peer, Seconds stalled);

  std::uint64_t traffic_ = 0;
  // What had moved on the awaited links at the latest inspection, by whichever thread.
  std::uint64_t inspected_traffic_ = 0;
  Seconds quiet_since_{};
  // A timeout that is shortened for one collective must not end a call that began earlier.
  Seconds least_timeout_ = context_.watchdog.timeout();
  StallTimer stall_timer_;
};

}  // namespace tutti::core
