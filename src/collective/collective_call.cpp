#include "collective/collective_call.hpp"

#include <utility>

namespace tutti::core {
namespace {

// A rank that only sends sees no peer's digest, so now and then it compares call records instead.
constexpr int kCallsPerAudit = kFlagDepth;
// Added to the digest of a call that has an offload, since it cannot pair up with one that has none.
constexpr std::uint64_t kOffloadMark = std::uint64_t{1} << 40;

}  // namespace

[[gnu::always_inline]] inline void CollectiveCall::run(const Choice& choice) {
  phase_ = Phase::running;
  if (choice.plan->outline.everyone_hears_everyone) {
    engine_.calls_since_audit = 0;
  } else if (++engine_.calls_since_audit == kCallsPerAudit) {
    engine_.calls_since_audit = 0;
    if (context_.topology.networked()) return catch_up(choice);
    context_.watchdog.audit();
  } else if (context_.watchdog.is_due()) {
    context_.watchdog.inspect_collective({}, engine_.executor.round() + 1);
  }
  if (offload_ != nullptr) [[unlikely]]
    return offload_->start(choice, digest_);
  call_.clear_the_way(choice, scratch_);
  engine_.executor.start(choice, call_.binding, digest_, call_.in_place);
}

// Sockets would let a sender run ahead until its records were overwritten, so it stops at a barrier.
void CollectiveCall::catch_up(const Choice& choice) {
  phase_ = Phase::catching_up;
  engine_.postponed = choice;
  engine_.executor.start(engine_.selector.select({}, 0).staged, call_.binding, digest_);
}

inline Demand CollectiveCall::demand() const {
  const RoutineInfo& info = info_of(call_.signature.routine());
  return {info.collective,
          static_cast<std::uint8_t>(call_.signature.type()),
          call_.signature.op(),
          info.counts != Counts::even,
          static_cast<std::uint16_t>(call_.signature.root()),
          offload_ == nullptr && !engine_.windows.empty(),
          offload_ != nullptr && offload_->runs_on_device()};
}

[[gnu::always_inline]] inline void CollectiveCall::plan() {
  if (info_of(call_.signature.routine()).counts != Counts::pairwise &&
      call_.signature.op() != Operator::premul_sum) [[likely]] {
    const Selection& selection = engine_.selector.select(demand(), call_.longest_block);
    if (selection.mapped.plan == nullptr) [[likely]]
      return run(selection.staged);
  }
  phase_ = Phase::negotiating;
  engine_.negotiation.open(call_, digest_);
}

void CollectiveCall::prepare() {
  phase_ = Phase::preparing;
  if (!offload_->prepare(digest_)) plan();
}

void CollectiveCall::end_preamble() {
  if (phase_ == Phase::preparing) return prepare();
  run(phase_ == Phase::negotiating ? engine_.negotiation.close(call_, demand()) : engine_.postponed);
}

inline void CollectiveCall::begin() {
  context_.sequencer.begin(ticket_.number);
  digest_ = context_.calls.record(call_.signature);
  call_.binding.arithmetic = {call_.signature.type(), call_.signature.op()};
  if (offload_ != nullptr) [[unlikely]] {
    digest_ += kOffloadMark;
    return prepare();
  }
  // Peers must not be told that such an input lies in a window.
  if (call_.input_in_the_way) call_.detach_input(scratch_);
  plan();
}

Progress CollectiveCall::progress() {
  if (phase_ == Phase::queued) {
    context_.watchdog.check();
    if (!has_turn()) return await_turn();
  }
  // From here on peers depend on this rank, so any error is theirs too.
  try {
    if (phase_ == Phase::queued) begin();
    const Progress progress =
        offload_ != nullptr && phase_ == Phase::running ? offload_->advance() : engine_.executor.progress();
    if (progress != Progress::done) return progress;
    if (phase_ != Phase::running) {
      end_preamble();
      return Progress::advanced;
    }
  } catch (...) {
    context_.watchdog.fail(current_error());
  }
  context_.sequencer.end(ticket_.number);
  return Progress::done;
}

Futex* CollectiveCall::futex() {
  if (phase_ == Phase::queued) return &context_.sequencer.futex();
  if (engine_.executor.net_exchange().is_busy() ||
      !context_.topology.near(context_.rank, engine_.executor.blocker()))
    return nullptr;
  return &context_.membership.segment().rank_state(engine_.executor.blocker()).posted;
}

void CollectiveCall::watch(std::vector<pollfd>& watched) {
  if (phase_ != Phase::queued) engine_.executor.net_exchange().watch(watched);
}

void CollectiveCall::inspect(Seconds stalled) {
  if (phase_ == Phase::queued) return context_.inspect_queue(ticket_, call_.signature, stalled);
  try {
    engine_.executor.net_exchange().visit_busy_links([&](int peer, const Link& link) {
      if (const auto fate = context_.watchdog.loss_of(peer, link, stalled))
        context_.watchdog.report_loss(peer, *fate);
    });
    context_.watchdog.inspect_collective(stalled, engine_.executor.round());
    stall_timer_.keep(context_.watchdog, stalled, context_.watchdog.timeout(),
                      [&] { return context_.watchdog.blame_finder().stall_cause_of_collective(blocker()); });
  } catch (...) {
    context_.watchdog.fail(current_error());
  }
}

}  // namespace tutti::core
