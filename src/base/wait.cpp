#include "base/wait.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/interruption.hpp"

namespace tutti::core {
namespace {

// Waking a sleeper takes tens of microseconds, which is small beside a wait of this length.
constexpr Seconds kYieldingTime{0.002};
constexpr Seconds kShortYieldingTime{0.00005};
// Most waits end within a few yields, and those should not pay for the clock.
constexpr std::uint64_t kYieldsPerClockReading = 4;
constexpr Seconds kFirstNap{0.001};
// Without a futex, naps are this fraction of the wait so far, up to a limit that keeps the core idle.
constexpr double kBlindNapShare = 1.0 / 16;
constexpr Seconds kLongestBlindNap{0.01};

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

void Backoff::leave_core(Operation& operation) {
  if (pauses_ <= kSpins) {
    pauses_ = kSpins;
    // A yield to a thread that computes gives it a whole time slice, while waking up takes the core back.
    sleepy_ = operation.policy() == WaitPolicy::sleepy && !operation.crowded();
    if (sleepy_) stall_.emplace();
    inspected_at_ = {};
    interruptible_at_ = kLongestNap;
    armed_futex_ = nullptr;
  }
  const std::uint64_t yields = ++pauses_ - kSpins;
  if (!sleepy_ && yields == kYieldsPerClockReading)
    stall_.emplace();
  else if (!sleepy_ && yields % kYieldsPerClockReading == 0)
    sleepy_ =
        stall_->elapsed() >= (operation.policy() == WaitPolicy::sleepy ? kShortYieldingTime : kYieldingTime);

  if (sleepy_) {
    const Seconds stalled = stall_->elapsed();
    if (operation.policy() != WaitPolicy::awake) return nap(operation, stalled);
    if (stalled - inspected_at_ >= kLongestBlindNap) inspect(operation, inspected_at_ = stalled);
  }
  sched_yield();
}

void Backoff::nap(Operation& operation, Seconds stalled) {
  Futex* const futex = operation.futex();
  if (futex == nullptr) {
    inspect(operation, stalled);
    std::vector<pollfd> watched;
    operation.watch(watched);
    const auto longest = std::min(std::clamp(stalled * kBlindNapShare, kShortYieldingTime, kLongestBlindNap),
                                  operation.longest_nap());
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
  futex->sleep(word, std::min(just_armed_ ? kFirstNap : kLongestNap, operation.longest_nap()));
  just_armed_ = false;
}

}  // namespace tutti::core
