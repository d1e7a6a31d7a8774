// Decides when a communicator has failed, and says whose fault it is. Any thread may use it.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "base/log.hpp"
#include "base/metronome.hpp"
#include "runtime/call_log.hpp"
#include "transport/network.hpp"

namespace tutti::core {

class Health {
 public:
  Health(const Seat& seat, const CallLog& calls, const Settings& settings, Log log)
      : membership_(*seat.membership),
        network_(seat.network.get()),
        calls_(calls),
        verdict_state_(membership_.segment().header().verdict.state),
        timeout_(settings.timeout),
        timeout_variable_(settings.source_of("TUTTI_TIMEOUT").starts_with("options->") ? nullptr
                                                                                       : "TUTTI_TIMEOUT"),
        log_(log) {}

  // Throws the error that the communicator has failed with, if any.
  void check() {
    if (verdict_state_.load(std::memory_order_acquire) != Verdict::State::none ||
        aborted_.load(std::memory_order_relaxed) || membership_.inherited()) [[unlikely]]
      raise();
  }

  // Fails the communicator on every rank, and throws the error that came first.
  [[noreturn]] void fail(const Error& error);
  void abort();

  // Fails if the ranks' calls disagree.
  void audit();
  // The same, after a moment in which the calls of `peer` can arrive from its host.
  void audit_with_news_of(int peer);
  // For a destroyed communicator: throws a mismatch that this rank has not yet been told of.
  void audit_last_calls();

  // For a watchdog: fails if a peer has died or aborted, needed or not, or if the calls disagree.
  void examine();
  // True a few times a second. Calls that need not wait then inspect anyway, to learn of dead peers.
  bool is_due() { return inspections_.is_due(); }

  // What every stalled call does: looks for a failure elsewhere, for dead peers and for a mismatch.
  void inspect(Seconds stalled);
  // The same for a collective that waits for `blocker` in `round`; also applies the timeout.
  void inspect_collective(Seconds stalled, std::uint64_t round, int blocker);

  // Why a link that has just failed to move will never move again: "rank 3 (pid 812) exited".
  std::optional<std::string> loss_of(int peer, const Link& link, Seconds stalled) const;
  // For a collective.
  [[noreturn]] void report_loss(int peer, const std::string& fate);

  // After a timeout: names the ranks that give no sign of life. Only ranks with a network give any.
  std::optional<std::string> blame_silence();

  // Who holds up this rank's latest collective. `blocker` is the rank that it waits for, if known.
  std::string blame(int blocker = TUTTI_NO_RANK);

  Seconds timeout() const { return timeout_.load(std::memory_order_relaxed); }
  void set_timeout(Seconds timeout);
  // "3 s (TUTTI_TIMEOUT)"
  std::string describe(Seconds timeout) const;

 private:
  [[noreturn]] void raise();
  Error remember(const Error& error);
  void inquire() const;
  // Brings the records of other hosts up to date. Returns the ranks that have not answered in a moment.
  std::vector<int> call_roll(bool of_neighbours_too) const;
  std::string name(std::span<const int> ranks) const;

  const Membership& membership_;
  Network* network_;
  const CallLog& calls_;
  const std::atomic<Verdict::State>& verdict_state_;
  std::atomic<bool> aborted_{false};
  Metronome inspections_;
  Metronome audits_;
  std::atomic<Seconds> timeout_;
  // Null if the program itself chose the timeout.
  std::atomic<const char*> timeout_variable_;
  Log log_;
  std::mutex mutex_;
  std::optional<Error> error_;
};

}  // namespace tutti::core
