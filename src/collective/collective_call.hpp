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

  // For routines whose signature says more than their buffers do.
  void sign_as(Signature signature) { call_.signature = signature; }
  // The offload must last as long as the call.
  void hand_to(Offload& offload) { offload_ = &offload; }
  CheckedCall& checked() { return call_; }
  // Equal on all ranks.
  std::uint64_t ticket() const { return ticket_.number; }
  bool has_turn() const { return context_.sequencer.is_up(ticket_.number); }
  Progress await_turn() { return ticket_.await(context_.sequencer); }

  void enlist() noexcept override { ticket_.take(context_.sequencer); }
  Progress progress() override;
  Futex* futex() override;
  void watch(std::vector<pollfd>& watched) override;
  void inspect(Seconds stalled) override;
  // Its number is its ticket's, since each turn records one call.
  std::string describe() const override {
    return fmt::format("{} #{}", call_.signature.describe(), ticket_.number + 1);
  }
  int blocker() const override {
    return phase_ == Phase::queued ? TUTTI_NO_RANK : engine_.executor.blocker();
  }

 private:
  enum class Phase : std::uint8_t { queued, preparing, negotiating, catching_up, running };

  Demand demand() const;
  void begin();
  void prepare();
  void plan();
  void run(const Choice& choice);
  void catch_up(const Choice& choice);
  void end_preamble();

  Engine& engine_;
  CheckedCall call_;
  Ticket ticket_;
  std::uint64_t digest_ = 0;
  Phase phase_ = Phase::queued;
  Offload* offload_ = nullptr;
  HostScratch scratch_;
  StallTimer stall_timer_;
};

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
