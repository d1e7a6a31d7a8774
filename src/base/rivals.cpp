#include "base/rivals.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

namespace tutti::core {
namespace {

// No time slice is shorter.
constexpr std::chrono::microseconds kLostSlice{700};
// Each new try costs a slice, but the rival may have gone.
constexpr std::chrono::seconds kLongestWariness{1};
constexpr int kMostWaryWaits = 1 << 20;
// In a crowd a slice is often lost to a peer with much to do, and sleeping costs more than yielding. So
// wariness grows in steps, and only if it has made waits short and yields lose again at once.
constexpr int kFewestWaryWaitsInACrowd = 4;
constexpr int kMostWaryWaitsInACrowd = 4096;
constexpr int kGrowthOfWariness = 4;
constexpr int kGainThatCounts = 4;
// After this many, an earlier loss was chance.
constexpr int kReassuringYields = 256;
constexpr int kReassuringYieldsInACrowd = 24;
// In a crowd, most yields should not pay for the clock.
constexpr int kUntimedYields = 4;
// More than a short step among a few ranks brings, and fewer than a sender gets out in the shortest slice.
constexpr int kExcusingArrivals = 16;

constexpr int kMostWaitsWithoutSpin = 256;
constexpr int kGrowthWithoutSpin = 4;

}  // namespace

void Rivals::yield(bool crowded) {
  if (crowded && untimed_yields_ > 0) {
    --untimed_yields_;
    sched_yield();
    return;
  }
  const auto start = Clock::now();
  sched_yield();
  note_yield(start, Clock::now(), crowded);
}

void Rivals::note_yield(Clock::time_point start, Clock::time_point end, bool crowded) {
  if (end - start < kLostSlice) {
    if (has_lost_ && ++quick_yields_ < (crowded ? kReassuringYieldsInACrowd : kReassuringYields)) return;
    has_lost_ = false;
    untimed_yields_ = kUntimedYields;
    return;
  }
  if (!std::exchange(has_lost_, true)) {
    wariness_ = 0;
  } else if (!crowded) {
    wariness_ = kMostWaryWaits;
  } else {
    const bool has_helped = kGainThatCounts * (start - lost_at_) < (wariness_ - wary_waits_) * (end - start);
    wariness_ = std::clamp(has_helped ? wariness_ * kGrowthOfWariness : wariness_ / 2,
                           kFewestWaryWaitsInACrowd, kMostWaryWaitsInACrowd);
  }
  wary_waits_ = wariness_;
  quick_yields_ = 0;
  arrivals_to_excuse_ = kExcusingArrivals;
  lost_at_ = end;
}

bool Rivals::spend_wary_wait() {
  wary_waits_ = Clock::now() - lost_at_ < kLongestWariness ? wary_waits_ - 1 : 0;
  return true;
}

bool Rivals::begin_spin() {
  if (waits_without_spin_ > 0) {
    --waits_without_spin_;
    return false;
  }
  if (std::exchange(has_spun_well_, true)) next_waits_without_spin_ = 0;
  return true;
}

void Rivals::note_vain_spin() {
  has_spun_well_ = false;
  waits_without_spin_ = next_waits_without_spin_;
  next_waits_without_spin_ = std::clamp(kGrowthWithoutSpin * waits_without_spin_, 1, kMostWaitsWithoutSpin);
}

}  // namespace tutti::core
