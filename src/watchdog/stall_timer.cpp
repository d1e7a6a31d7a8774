#include "watchdog/stall_timer.hpp"

#include "base/wait.hpp"
#include "net/secret.hpp"

namespace tutti::core {
namespace {

constexpr Seconds kNoteworthyWait{0.25};
// The wait record of a distant rank goes to every host, so a large job asks for none in its routine waits.
constexpr Seconds kPatiencePerRank = kNoteworthyWait / 64;

}  // namespace

void StallTimer::keep(Watchdog& watchdog, Seconds stalled, Seconds timeout,
                      const std::function<StallCause()>& stall_cause) {
  if (stalled <= std::min(kNoteworthyWait, timeout / 4)) return;
  const BlameFinder& blame_finder = watchdog.blame_finder();
  if (!stall_ || stalled < stall_->posted_at)
    stall_ = {&watchdog.wait_table(),
              stall_ ? stall_->id : random_word(),
              Clock::now() - std::chrono::floor<Clock::duration>(stalled),
              blame_finder.recent_ping(),
              stalled,
              {}};
  Stall& stall = *stall_;

  if (stalled > timeout && (deadline_ == Deadline::always || awaiter_of_inspected_work.waited > timeout)) {
    const std::vector<int> frozen = blame_finder.frozen_ranks();
    const StallCause last = stall_cause();
    watchdog.time_out(last.call, timeout, blame_finder.investigate(last, stall.id, stall.since, frozen));
  }
  if (stall.posted_at != Seconds{} && stalled - stall.posted_at < kLongestNap * 0.9) return;
  stall.posted_at = stalled;
  const StallCause present = stall_cause();
  // A receive that is posted ahead of time holds up nobody.
  if (awaiter_of_inspected_work.kind == Awaiter::Kind::nothing && !present.is_collective) return;
  const bool all_could_answer = stalled - stall.pinged_at > BlameFinder::kTimeToAnswer;
  const Finding finding = blame_finder.investigate(
      present, stall.id, stall.since, blame_finder.silent_since(all_could_answer ? stall.ping : 0),
      stalled > std::min(kPatiencePerRank * watchdog.ranks(), timeout / 4));
  using enum WaitTable::Weight;
  const bool is_in_background = finding.wait_record.hops.front().background_of != 0;
  stall.wait_table->post(finding.wait_record, finding.chain.summary(),
                         is_in_background        ? background
                         : present.is_collective ? collective
                                                 : single_peer);
}

}  // namespace tutti::core
