#include "watchdog/stall_timer.hpp"

#include "base/wait.hpp"
#include "net/secret.hpp"

namespace tutti::core {
namespace {

constexpr Seconds kNoteworthyWait{0.25};

}  // namespace

void Vigil::keep(Health& health, Seconds stalled, Seconds timeout, const std::function<Holdup()>& holdup) {
  if (stalled <= std::min(kNoteworthyWait, timeout / 4)) return;
  const Inquest& inquest = health.inquest();
  if (!stall_ || stalled < stall_->posted_at)
    stall_ = {&health.noticeboard(),
              stall_ ? stall_->id : random_word(),
              Clock::now() - std::chrono::floor<Clock::duration>(stalled),
              inquest.begin_roll_call(),
              stalled,
              {}};
  Stall& stall = *stall_;

  if (stalled > timeout && (deadline_ == Deadline::always || awaiter_of_inspected_work.waited > timeout)) {
    const std::vector<int> frozen = inquest.frozen_ranks();
    const Holdup last = holdup();
    health.time_out(last.call, timeout, inquest.investigate(last, stall.id, stall.since, frozen));
  }
  if (stall.posted_at != Seconds{} && stalled - stall.posted_at < kLongestNap * 0.9) return;
  stall.posted_at = stalled;
  const Holdup present = holdup();
  // A receive that is posted ahead of time holds up nobody.
  if (awaiter_of_inspected_work.kind == Awaiter::Kind::nothing && !present.is_collective) return;
  const bool all_could_answer = stalled - stall.roll_called_at > Inquest::kTimeToAnswer;
  const Finding finding = inquest.investigate(present, stall.id, stall.since,
                                              inquest.silent_since(all_could_answer ? stall.roll_call : 0));
  using enum Noticeboard::Weight;
  const bool is_in_background = finding.note.hops.front().background_of != 0;
  stall.noticeboard->post(finding.note, finding.trail.summary(),
                          is_in_background        ? background
                          : present.is_collective ? collective
                                                  : single_peer);
}

}  // namespace tutti::core
