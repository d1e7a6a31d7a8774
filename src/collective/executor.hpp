// Runs one plan at a time, round after round, over shared memory and links.
#pragma once

#include <array>
#include <vector>

#include "base/processor.hpp"
#include "base/wait.hpp"
#include "collective/core_mates.hpp"
#include "collective/latency_probe.hpp"
#include "collective/net_exchange.hpp"
#include "collective/offload.hpp"
#include "collective/split_steps.hpp"
#include "plan/bound_plan.hpp"
#include "plan/signature.hpp"
#include "watchdog/watchdog.hpp"

namespace tutti::core {

// All that the executor reads in one round, but for the addresses of the buffers.
struct BoundRound {
  std::size_t heap_bytes() const { return by_lap.front().heap_bytes() + by_lap.back().heap_bytes(); }

  std::array<BoundPlan, 2> by_lap;
  const Plan* plan = nullptr;
  // Of the calls that it is kept for.
  Signature signature;
  SlotRing slots;
  Arithmetic arithmetic;
  ReduceKernel kernel = nullptr;
  ShortSumKernel short_sum = nullptr;
  std::uint64_t tag = 0;
  Route route = Route::line;
  Pool pool = Pool::line;
  bool everyone_hears_everyone = false;
  bool streams_to_far_peers = false;
  bool omits_empty_messages = false;
  bool splits_steps = false;
  bool is_last = true;
  // It is the last, and ends with nothing to check or clear.
  bool ends_plainly = true;
};

class Executor {
 public:
  Executor(const RankResources& resources, Watchdog& watchdog);

  // For a call of one round. The result serves all calls with equal lengths, wherever their buffers lie.
  BoundRound bind(const Choice& choice, Binding& binding, bool in_place);
  // `round` must last until progress() is done.
  void start(const BoundRound& round, std::byte* in, std::byte* out, std::uint64_t digest) {
    digest_ = digest + round.tag;
    enter(round, ++round_, in, out);
  }
  // For any call: each round is bound as it begins. `binding` must last until progress() is done.
  void start(const Choice& choice, Binding& binding, std::uint64_t digest, bool in_place = false);

  Progress progress() {
    if (step_ == nullptr) bind_next_round();
    return run_steps();
  }
  // The same, for a call that was started with a bound round.
  Progress run_steps();
  // Leaves the data to a device. This rank's flags then tell the peers how far it has queued its steps.
  Progress conduct(DeviceExecutor& device);

  // Set these before starting a plan that needs them. Of a per-rank input, `in` is the block for this rank.
  void set_peer_buffers(int peer, std::byte* in, std::byte* out) {
    bases_[peer_base(peer, Space::in)] = in;
    bases_[peer_base(peer, Space::out)] = out;
  }
  // It times a line from a peer each time that it is asked.
  bool peers_are_far() { return latency_probe_.peers_are_far(1); }
  // In a crowd: whether a rank that shares this one's processor could go on while this one waits.
  bool holds_up_a_mate() { return core_mates_.could_go_on(blocker_, awaited_); }
  std::span<Scalar> weights() { return weights_; }

  const NetExchange& net_exchange() const { return net_exchange_; }
  // Of a call that was started with a choice.
  const Cursor& cursor() const { return cursor_; }
  std::uint64_t round() const { return round_; }
  // The rank that the latest progress() stopped for.
  int blocker() const { return blocker_; }

 private:
  void bind(BoundRound& round, const Cursor& cursor);
  void bind_next_round();

  void enter(const BoundRound& round, std::uint64_t number, std::byte* in, std::byte* out) {
    const BoundStep* const first_step = round.slots.lap(number) == 0 ? round.by_lap.front().steps().data()
                                                                     : round.by_lap.back().steps().data();
    std::byte* const slot = round.slots.slot(number);
    std::byte** const bases = bases_.data();
    current_ = &round;
    step_ = first_step;
    own_flag_ = &region_.flags[number % kFlagDepth];
    stamp_ = number << kStageBits;
    bases[kInputBase] = in;
    bases[kOutputBase] = out;
    bases[kSlotBase] = slot;
    if (round.pool != Pool::line) prepare_cells();
  }
  void prepare_cells();

  // A store to a flag would otherwise stall until its old readers give up the line. Taking only one of its
  // two lines is worse than taking none, if the payload fills both.
  void reclaim_flag(std::uint64_t round) const {
    const Flag& own = region_.flags[round % kFlagDepth];
    prefetch_for_writing(&own);
    prefetch_for_writing(&own.payload.back());
  }

  bool acquire(std::uint64_t lag) { return released_by_all_ + lag >= round_ || look_for_releases(lag); }
  bool look_for_releases(std::uint64_t lag);
  bool has_posted(const BoundStep& wait);
  bool will_post_soon(const BoundStep& wait);
  void post(int stage);
  Progress release();
  void post_release();
  void look_ahead();
  Progress release_with_care();
  bool run_long_step(const BoundStep& step);
  void copy(const BoundStep& step);
  void reduce(const BoundStep& step);
  // Returns whether the step is done.
  bool use_network(const BoundStep& step);
  bool pump();
  Progress stop(const BoundStep* step);
  [[noreturn]] void report_disagreement(int peer);

  std::byte* address(const BoundOperand& operand) const { return bases_[operand.base] + operand.offset; }
  static const Flag& flag_beside(const Flag& own, const BoundStep& wait) {
    return *reinterpret_cast<const Flag*>(reinterpret_cast<const std::byte*>(&own) + wait.flag_distance);
  }
  std::uint64_t stamp(int stage) const { return stamp_ + static_cast<std::uint64_t>(stage); }

  const Segment segment_;
  const RankLayout layout_;
  RankState& rank_state_;
  Region& region_;
  Watchdog& watchdog_;
  const Kernels& kernels_;
  const std::vector<int> neighbours_;
  // How long a wait looks for its flag before it stops.
  const int spins_;
  LatencyProbe latency_probe_;
  CoreMates core_mates_;
  NetExchange net_exchange_;
  PartialSums partial_sums_{kernels_};
  SplitSteps split_steps_;
  // Its pages stay untouched until a plan has spares.
  std::optional<PrivatePages> spares_;

  std::uint64_t round_ = kRoundBeforeFirst;
  // Every peer is known to have released this round.
  std::uint64_t released_by_all_ = kRoundBeforeFirst;
  int blocker_ = 0;
  // The stamp that it stopped for.
  std::uint64_t awaited_ = 0;
  // The latest round in which a flag was not there at once.
  std::uint64_t waited_in_ = 0;
  std::uint64_t latest_rooted_round_ = 0;
  std::uint64_t digest_ = 0;

  Cursor cursor_;
  BoundRound cursors_round_;

  const BoundRound* current_ = nullptr;
  // Null while the cursor's round is yet to be bound.
  const BoundStep* step_ = nullptr;
  std::uint64_t stamp_ = 0;
  Flag* own_flag_ = nullptr;
  std::vector<std::byte*> bases_;
  // By Store.
  std::array<CopyKernel, kStores> copies_;
  std::array<bool, kStores> streams_{};

  std::vector<const std::byte*> sources_;
  std::vector<Scalar> weights_;
  Reduction reduction_;
};

}  // namespace tutti::core
