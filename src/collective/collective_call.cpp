#include "collective/collective_call.hpp"

#include <utility>

namespace tutti::core {
namespace {

// Added to the digest of a call that has an offload, since it cannot pair up with one that has none.
constexpr std::uint64_t kOffloadMark = std::uint64_t{1} << 40;

}  // namespace

[[gnu::noinline]] void CollectiveCall::run_from_queue(Engine& engine, std::uint64_t ticket,
                                                      Signature signature, const void* in, void* out) {
  std::optional<CollectiveCall> call;
  try {
    call.emplace(engine, Arguments{signature.routine(), in, out, signature.elements(), signature.named_type(),
                                   static_cast<tutti_op>(signature.op()), signature.root()});
  } catch (...) {
    // No plain call is refused, but one that was would have kept its ticket.
    engine.context.watchdog.fail_with_current_error();
  }
  call->ticket_.number = ticket;
  drive(*call);
}

// The executor knows the buffers by now.
[[gnu::noinline]] void CollectiveCall::run_to_end(Engine& engine, std::uint64_t ticket, Signature signature,
                                                  Progress progress) {
  CollectiveCall call(engine, {Routine::barrier});
  call.sign_as(signature);
  call.ticket_.number = ticket;
  call.phase_ = Phase::running;
  keep_driving(call, progress);
}

void CollectiveCall::run(const Choice& choice) {
  if (choice.plan->outline.everyone_hears_everyone) {
    engine_.calls_since_audit = 0;
  } else if (++engine_.calls_since_audit == kCallsPerAudit) {
    engine_.calls_since_audit = 0;
    if (context_.topology.networked()) return catch_up(choice);
    context_.watchdog.audit();
  } else if (std::exchange(engine_.is_inspection_due, false) || context_.watchdog.is_due()) {
    context_.watchdog.inspect_collective({}, engine_.executor.round() + 1);
  }
  const bool was_negotiated = std::exchange(phase_, Phase::running) != Phase::queued;
  if (offload_ != nullptr) return offload_->start(choice, digest_);
  call_.clear_the_way(choice, scratch_);
  call_.binding.omits_empty_messages = was_negotiated && choice.algorithm != nullptr &&
                                       info_of(call_.signature.routine()).counts == Counts::pairwise;
  if (was_negotiated || call_.variant == CheckedCall::kUnique || choice.geometry.rounds() > 1)
    return engine_.executor.start(choice, call_.binding, digest_, call_.in_place);
  const CacheKey shape = PlainCall{call_.signature, call_.variant}.shape();
  const BoundRound* known = engine_.bound_calls.find(shape);
  if (known == nullptr) {
    BoundRound round = engine_.executor.bind(choice, call_.binding, call_.in_place);
    round.signature = call_.signature;
    const std::size_t bytes = round.heap_bytes();
    known = &engine_.bound_calls.insert(shape, std::move(round), bytes);
  }
  engine_.executor.start(*known, call_.binding.in.base, call_.binding.out.base, digest_);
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
          offload_ != nullptr       ? Sharing::none
          : engine_.windows.empty() ? Sharing::allocated
                                    : Sharing::registered,
          offload_ != nullptr && offload_->runs_on_device()};
}

void CollectiveCall::plan() {
  if (info_of(call_.signature.routine()).counts != Counts::pairwise &&
      call_.signature.op() != Operator::premul_sum) {
    const Selection& selection = engine_.selector.select(demand(), call_.longest_block);
    if (selection.mapped.plan == nullptr) return run(selection.staged);
    if (engine_.windows.empty() && engine_.negotiation.skips_looking_for_shareable_buffers()) {
      call_.variant = CheckedCall::kUnique;
      return run(selection.staged);
    }
  }
  phase_ = Phase::negotiating;
  has_negotiated_ = true;
  engine_.negotiation.open(call_, demand(), digest_);
}

void CollectiveCall::prepare() {
  phase_ = Phase::preparing;
  if (!offload_->prepare(digest_)) plan();
}

[[gnu::noinline]] Progress CollectiveCall::end_preamble() {
  if (offload_ != nullptr && phase_ == Phase::preparing)
    prepare();
  else if (phase_ == Phase::catching_up)
    run(engine_.postponed);
  else if (const Choice* choice = engine_.negotiation.advance(call_, demand(), digest_))
    run(*choice);
  return Progress::advanced;
}

void CollectiveCall::enter() {
  context_.sequencer.begin(ticket_.number);
  digest_ = context_.calls.record(call_.signature);
  call_.binding.arithmetic = {call_.signature.type(), call_.signature.op()};
}

void CollectiveCall::start() {
  const BoundRound* const round = engine_.admit({call_.signature, call_.variant});
  if (round == nullptr) return plan();
  phase_ = Phase::running;
  engine_.executor.start(*round, call_.binding.in.base, call_.binding.out.base, digest_);
}

[[gnu::noinline]] void CollectiveCall::begin_unbound() {
  enter();
  if (offload_ != nullptr) {
    digest_ += kOffloadMark;
    return prepare();
  }
  // Peers must not be told that such an input lies in a window.
  if (call_.input_in_the_way) call_.detach_input(scratch_);
  plan();
}

[[gnu::always_inline]] inline void CollectiveCall::begin() {
  const BoundRound* const round = engine_.admit({call_.signature, call_.variant});
  if (round == nullptr) [[unlikely]]
    return begin_unbound();
  phase_ = Phase::running;
  engine_.begin_bound(*round, ticket_.number, call_.binding.in.base, call_.binding.out.base);
}

[[gnu::always_inline]] inline Progress CollectiveCall::run_phase() {
  const Progress progress =
      offload_ != nullptr && phase_ == Phase::running ? offload_->advance() : engine_.executor.progress();
  if (progress != Progress::done) return progress;
  if (phase_ != Phase::running) return end_preamble();
  if (has_negotiated_) engine_.negotiation.close();
  return Progress::done;
}

Progress CollectiveCall::advance() { return run_phase(); }

Progress CollectiveCall::progress() {
  if (phase_ == Phase::queued) {
    context_.watchdog.check();
    if (!has_turn()) return await_turn();
  }
  // From here on peers depend on this rank, so any error is theirs too.
  try {
    if (phase_ == Phase::queued) begin();
    if (const Progress progress = run_phase(); progress != Progress::done) return progress;
  } catch (...) {
    context_.watchdog.fail_with_current_error();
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

bool CollectiveCall::holds_up_others() {
  return phase_ == Phase::queued || context_.topology.networked() || engine_.executor.holds_up_a_mate();
}

void CollectiveCall::watch(std::vector<pollfd>& watched) {
  if (phase_ != Phase::queued) engine_.executor.net_exchange().watch(watched);
}

void CollectiveCall::inspect(Seconds stalled) {
  if (phase_ == Phase::queued) return context_.inspect_queue(ticket_, call_.signature, stalled);
  // It may not have posted yet. Doing this once keeps two sleepers from waking each other for ever.
  if (!std::exchange(has_stalled_, true)) wake_voters();
  try {
    engine_.executor.net_exchange().visit_busy_links([&](int peer, const Link& link) {
      if (const auto fate = context_.watchdog.loss_of(peer, link, stalled))
        context_.watchdog.report_loss(peer, *fate);
    });
    context_.watchdog.inspect_collective(stalled, engine_.executor.round());
    context_.watchdog.inspect_host_of(blocker(), stalled);
    stall_timer_.keep(context_.watchdog, stalled, context_.watchdog.timeout(),
                      [&] { return context_.watchdog.blame_finder().stall_cause_of_collective(blocker()); });
  } catch (...) {
    context_.watchdog.fail_with_current_error();
  }
}

}  // namespace tutti::core
