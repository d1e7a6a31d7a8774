// Decides when a communicator has failed, and says whose fault it is. Any thread may use it.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "base/log.hpp"
#include "base/rate_limiter.hpp"
#include "watchdog/blame.hpp"
#include "watchdog/wait_table.hpp"

namespace tutti::core {

class Watchdog {
 public:
  Watchdog(const RankResources& resources, const FlightRecorder& calls, const Settings& settings, Log log,
           std::uint64_t world);

  // For a caller that has refused forked children already.
  [[gnu::always_inline]] bool is_sound() const {
    return shared_error_state_.load(std::memory_order_acquire) == SharedError::State::none && aborts() == 0;
  }
  // Throws the error that the communicator has failed with, if any.
  [[gnu::always_inline]] void check() {
    if (!is_sound() || membership_.inherited()) [[unlikely]]
      raise();
  }

  [[gnu::always_inline]] void refuse_if_inherited() const {
    if (membership_.inherited()) [[unlikely]]
      refuse_child();
  }

  // Fails the communicator on every rank, and throws the error that came first.
  [[noreturn]] void fail(const Error& error);
  [[noreturn, gnu::noinline, gnu::cold]] void fail_with_current_error() { fail(current_error()); }
  // The same, but it returns that error.
  Error publish(const Error& error);
  // Runs this rank's part in making something together. If the system refuses it a resource, the peers would
  // wait for it in vain, so the communicator fails.
  template <class Make>
  void share_shortage(Make make) try {
    make();
  } catch (...) {
    if (const Error error = current_error(); error.status() == TUTTI_SYSTEM_ERROR) fail(error);
    throw;
  }
  // What this rank has failed with, without looking for anything new.
  std::optional<Error> known_error();
  void abort();
  std::uint64_t aborts() const { return aborts_.load(std::memory_order_relaxed); }
  // For work that may begin after an abort, and that a further one ends.
  void refuse_if_aborted_since(std::uint64_t aborts) const;

  // Fails if the ranks' calls disagree.
  void audit();
  // The same, after a moment in which the calls of `peer` can arrive from its host.
  void audit_with_records_of(int peer);

  // For tutti_comm_status: fails if a peer has died or aborted, needed or not, or if the calls disagree.
  void examine();
  // True a few times a second. Calls that need not wait then inspect anyway, to learn of dead peers.
  bool is_due() { return inspections_.is_due(); }

  // What every stalled call does: looks for a failure elsewhere, for dead peers and for a mismatch.
  void inspect(Seconds stalled);
  // The same for a collective in `round`.
  void inspect_collective(Seconds stalled, std::uint64_t round);
  // The same for a loop of the program's own, which also ends here when its peer is gone or its time is up.
  void inspect_poll(int peer, Seconds stalled, const std::string& purpose,
                    const std::function<bool()>& is_over);

  // For a collective that waits for `blocker`. A rank that has died beside it ends the wait, even if the
  // blocker is frozen and so cannot tell how far that rank had come.
  void inspect_host_of(int blocker, Seconds stalled);

  // Why a link that has just failed to move will never move again: "rank 3 (pid 812) exited".
  std::optional<std::string> loss_of(int peer, const Link& link, Seconds stalled) const;
  // For a collective.
  [[noreturn]] void report_loss(int peer, const std::string& fate);

  // Ends a call that needs one peer, which is gone. One that `may_fail_alone` does so if all have left in
  // good order.
  [[noreturn]] void report_loss(const std::string& fate, const std::string& call, bool may_fail_alone);

  [[noreturn]] void time_out(const std::string& call, Seconds timeout, const Finding& finding);
  // Who holds up this rank's latest collective.
  std::string blame();

  const BlameFinder& blame_finder() const { return blame_finder_; }
  int ranks() const { return membership_.ranks(); }
  WaitTable& wait_table() { return wait_table_; }

  Seconds timeout() const { return timeout_.load(std::memory_order_relaxed); }
  void set_timeout(Seconds timeout);
  // "3 s (TUTTI_TIMEOUT)"
  std::string describe(Seconds timeout) const;

 private:
  [[noreturn]] void refuse_child() const;
  [[noreturn]] void raise();
  Error aborted() const;
  // With the communicator's name in front, if it has one.
  Error titled(const Error& error) const;
  Error remember(const Error& error);

  const Membership& membership_;
  Network* network_;
  const FlightRecorder& calls_;
  BlameFinder blame_finder_;
  WaitTable wait_table_;
  const std::atomic<SharedError::State>& shared_error_state_;
  std::atomic<std::uint64_t> aborts_{0};
  RateLimiter inspections_;
  RateLimiter audits_;
  std::atomic<Seconds> timeout_;
  // Null if the program itself chose the timeout.
  std::atomic<const char*> timeout_variable_;
  Log log_;
  std::mutex mutex_;
  std::optional<Error> error_;
};

}  // namespace tutti::core
