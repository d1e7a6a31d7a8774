#include "moe/channel.hpp"

#include "collective/announcement.hpp"
#include "rma/peer_wait.hpp"

namespace tutti::core::moe {

class Channel::StepRunner final : public PeerWait {
 public:
  StepRunner(Communicator& comm, const Channel& channel, std::span<const ExchangeStep> steps,
             std::uint64_t round, const Record& record, Payload& payload)
      : PeerWait(comm.rma),
        comm_(comm),
        channel_(channel),
        steps_(steps),
        round_(round),
        record_(record),
        payload_(payload) {}

  Progress progress() override try {
    const std::size_t before = steps_.size();
    while (!steps_.empty() && perform(steps_.front())) steps_ = steps_.subspan(1);
    if (steps_.empty()) {
      lends_memory_ = false;
      return Progress::done;
    }
    // The other links must make progress meanwhile.
    if (comm_.resources.network)
      for (const ExchangeStep& step : steps_.subspan(1)) is_met(step);
    return stop(steps_.size() != before);
  } catch (...) {
    comm_.watchdog.fail_with_current_error();
  }

  Futex* futex() override {
    return comm_.resources.network ? nullptr
                                   : &comm_.membership.segment().rank_state(steps_.front().peer).posted;
  }
  std::string describe() const override {
    return record_.sequence == 0 ? record_.call.describe(words())
                                 : fmt::format("{} #{}", record_.call.describe(words()), record_.sequence);
  }
  int blocker() const override { return steps_.front().peer; }

 private:
  using enum ExchangeStep::Action;

  RoundHeader& round_header(int owner) const { return context_.round_header(owner, channel_.direction_); }
  WindowAddress address_in_mirror(const void* own) const {
    return context_.address(static_cast<const std::byte*>(own) - context_.window_of(context_.rank));
  }

  // True for steps that wait for nothing.
  bool is_met(const ExchangeStep& step) {
    if (step.action != acquire && step.action != wait && step.action != drain) return true;
    const auto has_arrived = [&] {
      const Counter& counter =
          step.action == wait ? round_header(step.peer).posted : round_header(step.peer).released;
      return counter.load(std::memory_order_acquire) + step.lag >= round_;
    };
    if (is_near(step.peer)) return has_arrived();
    return pump(step.peer, [&](const WindowLink& link) {
      return step.action == drain ? link.has_flushed() : has_arrived();
    });
  }

  bool perform(const ExchangeStep& step) {
    if (!is_met(step)) return false;
    switch (step.action) {
      case write:
        round_header(context_.rank).info[region_].digest = record_.digest;
        payload_.write(region_);
        context_.row_mover->finish(comm_, record_.call);
        break;
      case forward: forward_to(step.peer); break;
      case post: raise(round_header(context_.rank).posted, step.peer, true); break;
      // Unless a peer may be waiting for it already, it is sent with the next data for that peer.
      case release: raise(round_header(context_.rank).released, step.peer, channel_.sent_ > round_); break;
      case wait: compare_calls(step.peer); break;
      case read:
        context_.row_mover->prepare_to_read(context_, channel_.direction_, region_);
        payload_.read(region_);
        context_.row_mover->finish(comm_, record_.call);
        // A peer that has failed may have gone on to change its region.
        comm_.watchdog.check();
        break;
      default: break;
    }
    if (!is_near(step.peer) && (step.action == drain || step.action == release))
      comm_.rma.service.hand_back(step.peer);
    return true;
  }

  void forward_to(int peer) {
    lends_memory_ = true;
    const iovec info{&round_header(context_.rank).info[region_], sizeof(RoundInfo)};
    comm_.rma.service.with(peer, [&](WindowLink& link) {
      link.write(address_in_mirror(info.iov_base), {&info, 1});
      payload_.forward(region_, peer, link);
    });
  }

  void raise(Counter& own, int peer, bool is_urgent) {
    if (is_near(peer)) {
      own.store(round_, std::memory_order_release);
      return comm_.membership.segment().rank_state(context_.rank).posted.notify();
    }
    comm_.rma.service.with(peer, [&](WindowLink& link) {
      link.raise(address_in_mirror(&own));
      if (is_urgent) link.flush();
    });
  }

  void compare_calls(int peer) {
    if (round_header(peer).info[region_].digest == record_.digest) return;
    comm_.watchdog.audit_with_records_of(peer);
    fail(TUTTI_MISMATCH, "ranks {} and {} made different calls up to {}", context_.rank, peer, describe());
  }

  Peers awaited() override {
    Peers peers;
    for (const ExchangeStep& step : steps_)
      if (!is_met(step)) peers.push_back(step.peer);
    return peers;
  }

  // The rank that this one waits for may itself be waiting, so suspect the one that is furthest behind.
  StallCause stall_cause(std::span<const int> peers) override {
    const int peer = std::ranges::min(peers, {}, [&](int other) { return comm_.calls.calls_of(other); });
    if (steps_.front().action == acquire) return {describe(), {peer}, "not received an earlier batch", true};
    if (comm_.calls.calls_of(peer) < record_.sequence)
      return {describe(), {peer}, "not entered " + describe(), true};
    return {describe(), {peer}, fmt::format("entered {} but stopped making progress", describe()), true};
  }

  Communicator& comm_;
  const Channel& channel_;
  const Context& context_ = channel_.context_;
  std::span<const ExchangeStep> steps_;
  const std::uint64_t round_;
  const int region_ = channel_.region_of(round_);
  const Record& record_;
  Payload& payload_;
};

void Channel::claim(Communicator& comm, Signature call) {
  comm.watchdog.check();
  Payload nothing;
  const Record unannounced{call};
  StepRunner runner(comm, *this, plan_.claim, sent_ + 1, unannounced, nothing);
  comm.run(runner);
}

void Channel::send(Communicator& comm, Signature call, Payload& payload) {
  Announcement announcement(comm, call);
  announcement.enlist();
  drive(announcement);
  Record& record = records_[++sent_ % kRoundsInFlight];
  record = {call, announcement.digest(), comm.calls.calls_of(comm.rank)};
  for (const auto* steps : {&plan_.claim, &plan_.send}) {
    StepRunner runner(comm, *this, *steps, sent_, record, payload);
    comm.run(runner);
  }
}

void Channel::receive(Communicator& comm, Payload& payload) {
  comm.watchdog.check();
  ++received_;
  StepRunner runner(comm, *this, plan_.receive, received_, records_[received_ % kRoundsInFlight], payload);
  comm.run(runner);
}

}  // namespace tutti::core::moe
