// Runs one plan at a time, round after round, over shared memory and links.
#pragma once

#include <array>
#include <vector>

#include "base/processor.hpp"
#include "base/wait.hpp"
#include "collective/latency_probe.hpp"
#include "collective/net_exchange.hpp"
#include "collective/offload.hpp"
#include "kernels/kernels.hpp"
#include "watchdog/watchdog.hpp"

namespace tutti::core {

// A peer's buffers, seen through windows. Of a per-rank input, `in` is the block meant for this rank.
struct PeerBuffers {
  std::byte* in = nullptr;
  std::byte* out = nullptr;
};

class Executor {
 public:
  Executor(const RankResources& resources, Watchdog& watchdog);

  // `binding` must last until progress() is done.
  void start(const Choice& choice, Binding& binding, std::uint64_t digest, bool in_place = false) {
    cursor_ = {in_place ? choice.plan_in_place : choice.plan, &binding, choice.geometry,
               choice.geometry.first_offset()};
    digest_ = digest + choice.tag;
    if (outline().slices > 1) binding.in.stride = binding.out.stride = choice.geometry.block_bytes;
    begin_round();
  }

  Progress progress();
  // Leaves the data to a device. This rank's flags then tell the peers how far it has queued its steps.
  Progress conduct(DeviceExecutor& device);

  // By rank. Set them before starting a plan that needs them.
  std::vector<PeerBuffers>& peers() { return peers_; }
  std::vector<Scalar>& weights() { return weights_; }

  const NetExchange& net_exchange() const { return net_exchange_; }
  const Cursor& cursor() const { return cursor_; }
  std::uint64_t round() const { return round_; }
  // The rank that the latest progress() stopped for.
  int blocker() const { return blocker_; }

 private:
  const Outline& outline() const { return cursor_.plan->outline; }

  void begin_round() {
    ++round_;
    step_ = cursor_.plan->steps.data();
    const Pool pool = outline().pool;
    // The flag comes back from its readers while the cells are being filled.
    if (pool == Pool::exchange) prefetch_for_writing(&flag(rank_));
    operands_ = cursor_.plan->operands[(round_ & depth_of(pool)) != 0 ? 1 : 0].data();
    slots_ = segment_.slot_of_first_rank(pool, round_);
    streams_cells_ = cursor_.geometry.streams_to_far_peers && latency_probe_.peers_are_far();
  }

  // A store to a flag would otherwise stall until its old readers give up the line. Taking only one of its
  // two lines is worse than taking none, if the payload fills both.
  void reclaim_flag(std::uint64_t round) const {
    const Flag& own = rank_state_.flags[round % kFlagDepth];
    prefetch_for_writing(&own);
    prefetch_for_writing(&own.payload.back());
  }

  bool acquire(std::uint64_t lag);
  bool has_posted(int peer, int stage);
  void post(int stage);
  Progress release();
  void copy(const Step& step);
  void reduce(const Step& step);
  // Returns whether the step is done.
  bool use_network(const Step& step);
  bool pump();
  Progress stop(bool advanced) {
    return (net_exchange_.is_busy() && pump()) || advanced ? Progress::advanced : Progress::blocked;
  }
  [[noreturn]] void report_disagreement(int peer);

  std::byte* address(const Place& place) const;
  bool streams(const Place& destination) const;
  Flag& flag(int rank) const { return segment_.rank_state(rank).flags[round_ % kFlagDepth]; }
  std::uint64_t stamp(int stage) const { return round_ << kStageBits | static_cast<std::uint64_t>(stage); }

  const Segment segment_;
  const int rank_;
  RankState& rank_state_;
  Watchdog& watchdog_;
  const Kernels& kernels_;
  const std::vector<int> neighbours_;
  const std::size_t demoted_bytes_;
  LatencyProbe latency_probe_;
  NetExchange net_exchange_;
  PartialSums partial_sums_{kernels_};
  // Its pages stay untouched until a plan has spares.
  const PrivatePages spares_;

  std::uint64_t round_ = kRoundBeforeFirst;
  // Every peer is known to have released this round.
  std::uint64_t released_by_all_ = kRoundBeforeFirst;
  int blocker_ = 0;

  Cursor cursor_;
  std::uint64_t digest_ = 0;

  const Step* step_ = nullptr;
  const Place* operands_ = nullptr;
  std::byte* slots_ = nullptr;
  bool streams_cells_ = false;

  std::vector<const std::byte*> sources_;
  std::vector<PeerBuffers> peers_;
  std::vector<Scalar> weights_;
};

}  // namespace tutti::core
