// What the collectives of a communicator keep from call to call.
#pragma once

#include "collective/executor.hpp"
#include "collective/layout_vote.hpp"
#include "collective/negotiation.hpp"
#include "collective/user_operators.hpp"
#include "progress/call.hpp"
#include "rma/window_table.hpp"

namespace tutti::core {

// A rank that only sends sees no peer's digest, so now and then it compares call records instead.
inline constexpr int kCallsPerAudit = kFlagDepth;

struct CollectiveEngine {
  CollectiveEngine(CallContext& owner, const WindowTable& registered)
      : context(owner),
        windows(registered),
        selector(owner.topology, owner.rank, parse_preferences(owner.settings.algorithm),
                 owner.settings.reproducible, owner.log),
        executor(owner.resources, owner.watchdog),
        negotiation(owner, selector, executor) {}

  void adopt(std::shared_ptr<const ProvedPlan> plan) {
    bound_calls.clear();
    selector.adopt(std::move(plan));
  }

  // Null unless such a call has run before, and may begin without a look at the other ranks. Only the call
  // that has the turn may ask, once.
  [[gnu::always_inline]] const BoundRound* admit(const PlainCall& call) {
    const BoundRound* const round = bound_calls.find(call.shape());
    if (round == nullptr) [[unlikely]]
      return nullptr;
    if (!round->everyone_hears_everyone) [[unlikely]]
      return admit_sender(round);
    calls_since_audit = 0;
    return round;
  }
  [[gnu::noinline]] const BoundRound* admit_sender(const BoundRound* round) {
    is_inspection_due = is_inspection_due || context.watchdog.is_due();
    if (is_inspection_due || calls_since_audit + 1 == kCallsPerAudit) return nullptr;
    ++calls_since_audit;
    return round;
  }

  // Records the call, and starts the executor on it.
  [[gnu::always_inline]] void begin_bound(const BoundRound& round, std::uint64_t ticket, const void* in,
                                          void* out) {
    CallContext& owner = context;
    const std::uint64_t digest = owner.calls.record(round.signature);
    owner.sequencer.begin(ticket);
    executor.start(round, static_cast<std::byte*>(const_cast<void*>(in)), static_cast<std::byte*>(out),
                   digest);
  }

  CallContext& context;
  UserOperators operators;

  // The rest belongs to the collective that has the turn.
  const WindowTable& windows;
  Selector selector;
  Executor executor;
  Negotiation negotiation;
  // The calls of one round, by PlainCall::shape. A plan for a few ranks takes half a kilobyte.
  RecentCache<BoundRound> bound_calls{4 * kMiB};
  int calls_since_audit = 0;
  bool is_inspection_due = false;
  Choice postponed;
  LayoutVote layout_vote{context};
};

}  // namespace tutti::core
