#pragma once

#include "base/wait.hpp"
#include "collective/arguments.hpp"
#include "collective/engine.hpp"
#include "watchdog/stall_timer.hpp"

namespace tutti::core {

// One collective, from its checked arguments to its last round.
class CollectiveCall final : public Call {
 public:
  using Engine = CollectiveEngine;

  [[gnu::always_inline]] CollectiveCall(Engine& engine, const Arguments& arguments,
                                        std::pmr::memory_resource* arena = std::pmr::new_delete_resource())
      : Call(engine.context),
        engine_(engine),
        call_(arguments, context_.rank, context_.topology.ranks(), engine.operators, arena) {}

  // Runs a blocking call, unless it is not plain: then it does nothing and returns false. One that has run
  // before needs no object until it has to wait.
  [[gnu::always_inline]] static bool run_if_plain(Engine& engine, const Arguments& arguments);

  // For routines whose signature says more than their buffers do.
  void sign_as(Signature signature) {
    call_.signature = signature;
    call_.variant = CheckedCall::kUnique;
  }
  // The offload must last as long as the call.
  void hand_to(Offload& offload) {
    offload_ = &offload;
    call_.variant = CheckedCall::kUnique;
  }
  CheckedCall& checked() { return call_; }
  // Equal on all ranks.
  std::uint64_t ticket() const { return ticket_.number; }
  bool has_turn() const { return context_.sequencer.is_up(ticket_.number); }
  Progress await_turn() { return ticket_.await(context_.sequencer); }

  // The parts of progress(), for a caller that has the turn, has work of its own between them, and then ends
  // the turn. The first shows the peers that this rank has entered the call.
  void enter();
  void start();
  Progress advance();
  // A peer in a LayoutVote may sleep until this rank has entered the call.
  void wake_voters() { context_.membership.segment().rank_state(context_.rank).posted.notify(); }

  void enlist() noexcept override { ticket_.take(context_.sequencer); }
  Progress progress() override;
  bool is_short() const override {
    return offload_ == nullptr && call_.binding.in.reach + call_.binding.out.reach <= kShortCallBytes;
  }
  Futex* futex() override;
  void watch(std::vector<pollfd>& watched) override;
  bool holds_up_others() override;
  void inspect(Seconds stalled) override;
  // Its number is its ticket's, since each turn records one call.
  std::string describe() const override {
    return fmt::format("{} #{}", call_.signature.describe(words()), ticket_.number + 1);
  }
  int blocker() const override {
    return phase_ == Phase::queued ? TUTTI_NO_RANK : engine_.executor.blocker();
  }

 private:
  enum class Phase : std::uint8_t { queued, preparing, negotiating, catching_up, running };

  static void run_from_queue(Engine& engine, std::uint64_t ticket, Signature signature, const void* in,
                             void* out);
  static void run_to_end(Engine& engine, std::uint64_t ticket, Signature signature, Progress progress);

  Demand demand() const;
  void begin();
  void begin_unbound();
  void prepare();
  void plan();
  void run(const Choice& choice);
  void catch_up(const Choice& choice);
  Progress end_preamble();
  Progress run_phase();

  Engine& engine_;
  CheckedCall call_;
  Ticket ticket_;
  std::uint64_t digest_ = 0;
  Phase phase_ = Phase::queued;
  bool has_negotiated_ = false;
  bool has_stalled_ = false;
  Offload* offload_ = nullptr;
  HostScratch scratch_;
  StallTimer stall_timer_;
};

inline bool CollectiveCall::run_if_plain(Engine& engine, const Arguments& arguments) {
  CallContext& context = engine.context;
  const auto call = as_plain_call(arguments, context.rank, context.topology.ranks());
  if (!call || context.trace) [[unlikely]]
    return false;
  const std::uint64_t ticket = context.sequencer.take_ticket();
  const BoundRound* const round =
      context.sequencer.is_up(ticket) && context.watchdog.is_sound() ? engine.admit(*call) : nullptr;
  if (round == nullptr) [[unlikely]] {
    run_from_queue(engine, ticket, call->signature, arguments.in, arguments.out);
    return true;
  }
  Progress progress = Progress::done;
  try {
    engine.begin_bound(*round, ticket, arguments.in, arguments.out);
    progress = engine.executor.run_steps();
  } catch (...) {
    context.watchdog.fail_with_current_error();
  }
  if (progress == Progress::done)
    context.sequencer.end(ticket);
  else
    run_to_end(engine, ticket, round->signature, progress);
  return true;
}

// Fills in the other ranks' entries, as a call of `routine`. Returns a number that is equal on all ranks, and
// new.
template <class Entry>
std::uint64_t gather_as(Routine routine, CollectiveEngine& engine, std::vector<Entry>& entries,
                        std::uint64_t count = 0) {
  CollectiveCall call(engine,
                      {Routine::all_gather, &entries[engine.context.rank], entries.data(), sizeof(Entry)});
  call.sign_as({routine, count, TUTTI_U8, Operator::sum, 0});
  call.enlist();
  engine.context.run(call);
  return call.ticket();
}

}  // namespace tutti::core
