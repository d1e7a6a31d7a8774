// Runs one plan at a time, round after round, over shared memory and links.
#pragma once

#include <array>
#include <vector>

#include "base/wait.hpp"
#include "kernels/kernels.hpp"
#include "runtime/courier.hpp"
#include "runtime/health.hpp"
#include "runtime/layout.hpp"
#include "runtime/partial_sums.hpp"
#include "runtime/rangefinder.hpp"
#include "select/selector.hpp"

namespace tutti::core {

// A peer's buffers, seen through windows. Of a per-rank input, `in` is the block meant for this rank.
struct PeerBuffers {
  std::byte* in = nullptr;
  std::byte* out = nullptr;
};

struct Binding {
  Layout in;
  Layout out;
  Arithmetic arithmetic{};
  // Each output line is read as input just before it is written, so streaming stores save nothing.
  bool overwrites_input = false;
};

class Executor {
 public:
  Executor(const Seat& seat, Health& health);

  // `binding` must last until progress() is done.
  void start(const Choice& choice, Binding& binding, std::uint64_t digest, bool in_place = false) {
    plan_ = in_place ? choice.plan_in_place : choice.plan;
    binding_ = &binding;
    geometry_ = choice.geometry;
    digest_ = digest + choice.tag;
    if (plan_->outline.slices > 1) binding.in.stride = binding.out.stride = geometry_.block_bytes;
    moved_ = 0;
    begin_round();
  }

  Progress progress();

  // By rank. Set them before starting a plan that needs them.
  std::vector<PeerBuffers>& peers() { return peers_; }
  std::vector<Scalar>& weights() { return weights_; }

  const Courier& courier() const { return courier_; }
  std::uint64_t round() const { return round_; }
  // The rank that the latest progress() stopped for.
  int blocker() const { return blocker_; }

 private:
  void begin_round() {
    ++round_;
    step_ = plan_->steps.data();
    const Pool pool = plan_->outline.pool;
    operands_ = plan_->operands[(round_ & depth_of(pool)) != 0 ? 1 : 0].data();
    slots_ = segment_.slot_of_first_rank(pool, round_);
    streams_cells_ = geometry_.streams_to_far_peers && rangefinder_.peers_are_far();
  }

  bool acquire(std::uint64_t lag);
  bool has_posted(int peer, int stage);
  void post(int stage);
  bool release();
  void copy(const Step& step);
  void reduce(const Step& step);
  // Returns whether the step is done.
  bool use_network(const Step& step);
  bool pump();
  Progress stop(bool advanced) {
    return (courier_.is_busy() && pump()) || advanced ? Progress::advanced : Progress::blocked;
  }
  [[noreturn]] void report_disagreement(int peer);

  // In bytes of elements, even where the step moves partial sums.
  std::size_t length(const Step& step) const;
  std::size_t stored_length(const Step& step) const;
  std::byte* address(Place place) const;
  bool streams(Place destination) const;
  Flag& flag(int rank) const { return segment_.board(rank).flags[round_ % kFlagDepth]; }
  std::uint64_t stamp(int stage) const { return round_ << kStageBits | static_cast<std::uint64_t>(stage); }

  const Segment segment_;
  const int rank_;
  Board& board_;
  Health& health_;
  const Kernels& kernels_;
  const std::vector<int> neighbours_;
  Rangefinder rangefinder_;
  Courier courier_;
  PartialSums partial_sums_{kernels_};
  // Its pages stay untouched until a plan has spares.
  const PrivatePages spares_;

  std::uint64_t round_ = kRoundBeforeFirst;
  // Every peer is known to have released this round.
  std::uint64_t released_by_all_ = kRoundBeforeFirst;
  int blocker_ = 0;

  const Plan* plan_ = nullptr;
  const Binding* binding_ = nullptr;
  Geometry geometry_;
  std::uint64_t digest_ = 0;
  // Bytes of each block that earlier rounds have dealt with.
  std::size_t moved_ = 0;

  const Step* step_ = nullptr;
  const Place* operands_ = nullptr;
  std::byte* slots_ = nullptr;
  bool streams_cells_ = false;

  std::vector<const std::byte*> sources_;
  std::vector<PeerBuffers> peers_;
  std::vector<Scalar> weights_;
};

}  // namespace tutti::core
