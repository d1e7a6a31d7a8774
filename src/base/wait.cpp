#include "base/wait.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/interruption.hpp"
#include "base/progress_hook.hpp"
#include "base/rivals.hpp"

namespace tutti::core {
namespace {

// A pause takes 60 to 140 cycles, so this is about the time that a peer needs for one piece.
constexpr std::uint64_t kSpins = 1500;
// Waking a sleeper takes tens of microseconds, which is small beside a wait of this length.
constexpr Seconds kYieldingTime{0.002};
constexpr Seconds kShortYieldingTime{0.00005};
// Beside rivals, spinning uses up this thread's share of the processor, which sleeping saves for its work.
constexpr Seconds kSpinningTimeBesideRivals{0.0002};
// A peer on this very processor would have answered by then.
constexpr std::uint64_t kYieldsToAMate = 8;
// Most waits end within a few yields, and those should not pay for the clock.
constexpr std::uint64_t kPausesPerClockReading = 4;
constexpr Seconds kFirstNap{0.001};
// Without a futex, naps are this fraction of the wait so far, up to a limit that keeps the core idle.
constexpr double kBlindNapShare = 1.0 / 16;
constexpr Seconds kLongestBlindNap{0.01};
// A progress hook may cost as much as a short call, so the briefest waits go without it.
constexpr std::uint64_t kSpinsPerHook = 64;
constexpr std::uint64_t kYieldsPerHook = 4;
// Nothing wakes a sleeper for the hook's work.
constexpr Seconds kNapBesideHook{0.0001};

class ConditionWait final : public Operation {
 public:
  ConditionWait(const Condition& is_done, Seconds timeout, pollfd watched, bool backs_off)
      : is_done_(is_done), timeout_(timeout), watched_(watched), backs_off_(backs_off && watched.fd < 0) {}

  bool run() {
    drive(*this);
    return succeeded_;
  }

  Progress progress() override {
    if (!backs_off_ || waited_ >= next_look_ || waited_ > timeout_) {
      next_look_ = waited_ + std::min(waited_ / 8, 2 * kLongestNap);
      succeeded_ = is_done_();
    }
    return succeeded_ || waited_ > timeout_ ? Progress::done : Progress::blocked;
  }
  Futex* futex() override { return nullptr; }
  void watch(std::vector<pollfd>& watched) override {
    if (watched_.fd >= 0) watched.push_back(watched_);
  }
  WaitPolicy policy() const override { return WaitPolicy::sleepy; }
  bool crowded() const override { return true; }
  void inspect(Seconds stalled) override { waited_ = stalled; }

 private:
  const Condition& is_done_;
  Seconds timeout_;
  pollfd watched_;
  bool backs_off_;
  bool succeeded_ = false;
  Seconds waited_{};
  Seconds next_look_{};
};

}  // namespace

bool wait_until(const Condition& is_done, Seconds timeout, pollfd watched) {
  struct Uninterrupted {
    ~Uninterrupted() { interrupt_check = saved; }
    InterruptCheck saved = std::exchange(interrupt_check, {});
  } const uninterrupted;
  return ConditionWait(is_done, timeout, watched, false).run();
}

bool ask_until(const Condition& is_done, Seconds timeout, pollfd watched) {
  return ConditionWait(is_done, timeout, watched, true).run();
}

void Operation::abandon() { fail(TUTTI_ABORTED, "the wait was interrupted"); }

void Backoff::inspect(Operation& operation, Seconds stalled) {
  if (stalled >= interruptible_at_) {
    interruptible_at_ = stalled + kLongestNap;
    if (interrupt_check.asks_to_stop()) operation.abandon();
  }
  operation.inspect(stalled);
}

void Backoff::change_to(Manner manner) {
  manner_ = manner;
  pauses_in_manner_ = 0;
  if (manner == Manner::sleeping && !stall_) stall_.emplace();
}

void Backoff::begin(Operation& operation, bool crowded) {
  stall_.reset();
  inspected_at_ = {};
  interruptible_at_ = kLongestNap;
  armed_futex_ = nullptr;
  Rivals& rivals = rivals_of_this_thread;
  is_wary_ = rivals.forbid_yields();
  if (!crowded && operation.policy() == WaitPolicy::sleepy) return change_to(Manner::spinning);
  if (!crowded && rivals.begin_spin())
    return change_to(is_wary_ ? Manner::spinning_beside_rivals : Manner::spinning);
  change_to(is_wary_ ? Manner::sleeping : Manner::yielding);
}

bool Backoff::has_lasted(Seconds time) {
  if (pauses_in_manner_ % kPausesPerClockReading != 0) return false;
  if (stall_) return stall_->elapsed() >= time;
  stall_.emplace();
  return false;
}

void Backoff::pause_longer(Operation& operation, bool crowded) {
  if (std::exchange(pauses_, kSpinsInACrowd + 1) <= kSpinsInACrowd) begin(operation, crowded);
  ++pauses_in_manner_;
  if (manner_ == Manner::sleeping ||
      pauses_in_manner_ % (manner_ == Manner::yielding ? kYieldsPerHook : kSpinsPerHook) == 0)
    progress_hook.run();
  if (manner_ == Manner::spinning && pauses_in_manner_ < kSpins) return relax_while_spinning();

  const WaitPolicy policy = operation.policy();
  switch (manner_) {
    case Manner::spinning:
      // The rival that a sleepy wait expects is the program itself.
      if (policy == WaitPolicy::sleepy) return change_to(Manner::sleeping);
      rivals_of_this_thread.note_vain_spin();
      return change_to(Manner::yielding);
    case Manner::spinning_beside_rivals:
      if (!has_lasted(policy == WaitPolicy::awake ? kYieldingTime : kSpinningTimeBesideRivals))
        return relax_while_spinning();
      rivals_of_this_thread.note_vain_spin();
      return change_to(Manner::sleeping);
    case Manner::yielding:
      if (pauses_in_manner_ == kYieldsToAMate) rivals_of_this_thread.spin_again();
      if (has_lasted(policy == WaitPolicy::sleepy ? kShortYieldingTime : kYieldingTime))
        return change_to(Manner::sleeping);
      return rivals_of_this_thread.yield(crowded);
    case Manner::sleeping:
      const Seconds stalled = stall_->elapsed();
      if (policy == WaitPolicy::sleepy || (policy == WaitPolicy::automatic && (is_wary_ || !progress_hook)))
        return nap(operation, stalled);
      if (stalled - inspected_at_ >= kLongestBlindNap) inspect(operation, inspected_at_ = stalled);
      return rivals_of_this_thread.yield(crowded);
  }
}

void Backoff::nap(Operation& operation, Seconds stalled) {
  const Seconds longest_nap = std::min(operation.longest_nap(), progress_hook ? kNapBesideHook : kLongestNap);
  Futex* const futex = operation.futex();
  if (futex == nullptr) {
    inspect(operation, stalled);
    std::vector<pollfd> watched;
    operation.watch(watched);
    const auto longest =
        std::min(std::clamp(stalled * kBlindNapShare, kShortYieldingTime, kLongestBlindNap), longest_nap);
    const timespec limit{0, std::chrono::ceil<std::chrono::nanoseconds>(longest).count()};
    ppoll(watched.data(), watched.size(), &limit, nullptr);
    return;
  }
  const std::uint32_t word = futex->arm();
  if (futex != armed_futex_ || word != armed_word_) {
    // Inspecting here too keeps a futex that is notified all the time from hiding a failure.
    inspect(operation, stalled);
    armed_futex_ = futex;
    armed_word_ = word;
    just_armed_ = true;
    return;
  }
  if (!just_armed_) inspect(operation, stalled);
  futex->sleep(word, std::min(just_armed_ ? kFirstNap : kLongestNap, longest_nap));
  just_armed_ = false;
}

}  // namespace tutti::core
