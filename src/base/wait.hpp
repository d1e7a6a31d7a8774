// The one way in which a rank waits for its peers: spin, then yield unless that feeds a rival, then sleep.
#pragma once

#include <poll.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/futex.hpp"
#include "base/processor.hpp"
#include "base/settings.hpp"
#include "base/stopwatch.hpp"

namespace tutti::core {

enum class Progress : std::uint8_t { blocked, advanced, done };

// The longest time between two inspections.
inline constexpr Seconds kLongestNap{0.05};

// Moving this much takes about as long as waking a thread.
inline constexpr std::size_t kShortCallBytes = 128 * kKiB;

// Resumable work, so that one thread can drive several at once.
class Operation {
 public:
  Operation() = default;
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  // Fixes its place in the order of calls. Runs once, on the thread that made the call.
  virtual void enlist() noexcept {}
  // Returns where it would have to wait.
  virtual Progress progress() = 0;
  // Whether running it up to its first wait costs less than handing it to another thread.
  virtual bool is_short() const { return false; }
  // Notified when progress may be possible again. Null if no single futex does.
  virtual Futex* futex() = 0;
  // Without a futex: adds the sockets that may allow progress.
  virtual void watch(std::vector<pollfd>& /*watched*/) {}
  virtual WaitPolicy policy() const { return WaitPolicy::automatic; }
  // Shorter than usual if progress() has a deadline to keep.
  virtual Seconds longest_nap() const { return kLongestNap; }
  // Whether a peer may need this thread's core.
  virtual bool crowded() const = 0;
  // In a crowd: false if the others on this processor are known to be waiting too.
  virtual bool holds_up_others() { return true; }
  // Throws if waiting has become hopeless. `stalled` is the time since the latest progress.
  virtual void inspect(Seconds stalled) = 0;
  // The thread was interrupted. Throws, or sees to it that the next inspection or progress ends the wait.
  virtual void abandon();

  // For traces. The first is empty unless this is a call of the user's, and the second is the rank that the
  // latest progress() stopped for.
  virtual std::string describe() const { return {}; }
  virtual int blocker() const { return TUTTI_NO_RANK; }
};

// What waits for the work that this thread is inspecting.
struct Awaiter {
  enum class Kind : std::uint8_t { a_thread, later_work, nothing };

  Kind kind = Kind::a_thread;
  // For how long a thread has waited without a break. A blocking call's own thread has done so all along.
  Seconds waited = Seconds::max();
};
inline constinit thread_local Awaiter awaiter_of_inspected_work;

class Backoff {
 public:
  void reset() { pauses_ = 0; }

  void pause(Operation& operation, bool crowded) {
    if (crowded ? pauses_ >= kSpinsInACrowd || operation.holds_up_others() : pauses_ >= kFirstSpins)
      return pause_longer(operation, crowded);
    ++pauses_;
    relax_while_spinning();
  }

 private:
  enum class Manner : std::uint8_t { spinning, spinning_beside_rivals, yielding, sleeping };

  static constexpr std::uint64_t kFirstSpins = 16;
  // About the time of a few context switches.
  static constexpr std::uint64_t kSpinsInACrowd = 100;

  void pause_longer(Operation& operation, bool crowded);
  void begin(Operation& operation, bool crowded);
  void change_to(Manner manner);
  bool has_lasted(Seconds time);
  void nap(Operation& operation, Seconds stalled);
  void inspect(Operation& operation, Seconds stalled);

  std::uint64_t pauses_ = 0;
  std::uint64_t pauses_in_manner_ = 0;
  std::optional<Stopwatch> stall_;
  Seconds inspected_at_{};
  Seconds interruptible_at_{};
  Futex* armed_futex_ = nullptr;
  std::uint32_t armed_word_ = 0;
  bool just_armed_ = false;
  bool is_wary_ = false;
  Manner manner_ = Manner::spinning;
};

template <class Op>
[[gnu::noinline]] void keep_driving(Op& operation, Progress progress) {
  for (Backoff backoff; progress != Progress::done; progress = operation.progress())
    if (progress == Progress::advanced)
      backoff.reset();
    else
      backoff.pause(operation, operation.crowded());
}

// Runs an enlisted operation to its end. A template, so that the calls on a final class are direct. A call
// whose peers are ahead ends at once, and pays nothing for the loop.
template <class Op>
void drive(Op& operation) {
  if (const Progress progress = operation.progress(); progress != Progress::done)
    keep_driving(operation, progress);
}

// Both drive a wait for a condition that no futex announces, and return false once the time is up. They wake
// early when `watched` is ready.
using Condition = std::function<bool()>;
inline constexpr pollfd kNoSocket{-1, 0, 0};
// For the short waits within another, so the interrupt check does not run.
bool wait_until(const Condition& is_done, Seconds timeout, pollfd watched = kNoSocket);
// For a server that a thousand ranks may be asking: without a socket, it asks less and less often.
bool ask_until(const Condition& is_done, Seconds timeout, pollfd watched = kNoSocket);

}  // namespace tutti::core
