// The lanes of one warp, and who among them waits for whom.
#pragma once

#include <tutti_compat/kernel/runtime.h>

#include <array>
#include <bit>
#include <optional>
#include <string>

namespace tutti::compat::kernel {

using tutti_compat::Lanes;

// Each change returns the lanes that may go on because of it.
class Warp {
 public:
  void reset(Lanes live) { live_ = running_ = live, with_mask_ = at_line_ = 0; }

  Lanes arrive(unsigned lane, tutti_compat::Meeting meeting, std::uint64_t value, unsigned source);
  Lanes exit(unsigned lane);
  // The lane polls, or waits for its block, so those that have named no mask need not wait for it.
  Lanes step_aside(unsigned lane);
  void resume(unsigned lane) { running_ |= Lanes{1} << lane; }

  const tutti_compat::Exchange& result_of(unsigned lane) const { return lanes_[lane].result; }
  // Empty unless a lane waits for others.
  std::optional<std::string> describe_wait() const;

  // The source of a lane that only keeps in step.
  static constexpr unsigned kNoSource = ~0U;

 private:
  struct Lane {
    tutti_compat::Meeting meeting;
    std::uint64_t value;
    unsigned source;
    tutti_compat::Exchange result;
  };

  Lanes release_mask(Lanes mask);
  Lanes release_first_line();
  Lanes release(Lanes group);

  Lanes live_ = 0;
  Lanes running_ = 0;
  Lanes with_mask_ = 0;
  Lanes at_line_ = 0;
  std::array<Lane, tutti_compat::warpSize> lanes_{};
};

template <class Visit>
void for_each_lane(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(static_cast<unsigned>(std::countr_zero(lanes)));
}

}  // namespace tutti::compat::kernel
