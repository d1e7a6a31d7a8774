// A collective in place on a dense array whose axes lie in any order. If that order is the same on all ranks,
// the collective runs on the memory as it lies, and otherwise on a copy in row-major order.
#pragma once

#include "collective/collective_call.hpp"
#include "kernels/permutation.hpp"

namespace tutti::core {

struct PermutedArguments {
  Routine routine;
  void* data;
  const tutti_axis* axes;
  int axis_count;
  tutti_type type;
  tutti_op op = TUTTI_SUM;
  int root = 0;
};

class PermutedCall final : public Call {
 public:
  using Engine = CollectiveEngine;

  PermutedCall(Engine& engine, const PermutedArguments& arguments);

  void enlist() noexcept override { call_.enlist(); }
  Progress progress() override;
  bool is_short() const override { return call_.is_short(); }
  Futex* futex() override { return phase_ == Phase::voting ? engine_.layout_vote.futex() : call_.futex(); }
  void watch(std::vector<pollfd>& watched) override {
    phase_ == Phase::voting ? engine_.layout_vote.watch(watched) : call_.watch(watched);
  }
  bool holds_up_others() override { return phase_ == Phase::voting || call_.holds_up_others(); }
  void inspect(Seconds stalled) override;
  std::string describe() const override { return call_.describe(); }
  int blocker() const override {
    return phase_ == Phase::voting ? engine_.layout_vote.blocker() : call_.blocker();
  }

 private:
  enum class Phase : std::uint8_t { queued, voting, running };

  bool is_worth_a_vote();
  void enter();
  void start(bool needs_copy);

  Engine& engine_;
  Permutation permutation_;
  CollectiveCall call_;
  std::byte* data_;
  Phase phase_ = Phase::queued;
  HostScratch scratch_;
  // The copy, if it will hold a result.
  const std::byte* result_ = nullptr;
  // For the vote.
  std::optional<StallTimer> stall_timer_;
};

}  // namespace tutti::core
