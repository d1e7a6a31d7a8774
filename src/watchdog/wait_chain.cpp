#include "watchdog/wait_chain.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// A rank that computes beside a nonblocking call is still free to make the call that opens the circle.
WaitRecord judge_circle(std::span<const Hop> circle) {
  const auto is_free = [](const Hop& hop) { return hop.background_of != 0; };
  const auto free = std::ranges::find_if(circle, is_free);
  if (free == circle.end() || std::ranges::all_of(circle, is_free))
    return {.kind = WaitRecord::Kind::deadlock};
  WaitRecord wait_record{.kind = WaitRecord::Kind::waiting, .culprits = {free->background_of}};
  set_text(wait_record.ending,
           fmt::format("{} is late, with {} pending in the background. If it polls that call "
                       "before it goes on, the ranks make their calls in different orders",
                       text_in(free->rank), text_in(free->call)));
  return wait_record;
}

// The rank at which a chain ends may have failed elsewhere since the last wait record was written.
void acquit_if_victim(WaitRecord& end, const Roster& roster) {
  const std::string cause = roster.first_cause(end.next);
  const std::string ending(text_in(end.ending));
  if (cause.empty() || first_cause_in(ending) != ending) return;
  end.ending = {};
  set_text(end.ending, ending + cause);
  std::ranges::replace(end.culprits, roster.peer_info(end.next).process, 0);
}

}  // namespace

WaitChain::WaitChain(const Roster& roster, const WaitRecord& first)
    : communicator_(roster.identity()), words_(&roster.words()) {
  const Clock::time_point since = first.since;
  for (std::optional<WaitRecord> wait_record = first; wait_record;) {
    end_ = *wait_record;
    end_.since = since;
    for (const Hop& hop : wait_record->path()) {
      if (const auto earlier = std::ranges::find(path_, hop.id, &Hop::id); earlier != path_.end()) {
        end_ = judge_circle({earlier, path_.end()});
        end_.since = since;
        return;
      }
      path_.push_back(hop);
    }
    if (wait_record->next < 0 || wait_record->next >= roster.ranks()) return;
    ranks_.push_back(wait_record->next);
    wait_record = roster.wait_of(wait_record->next);
  }
  acquit_if_victim(end_, roster);
}

WaitRecord WaitChain::summary() const {
  WaitRecord wait_record = end_;
  wait_record.next = TUTTI_NO_RANK;
  wait_record.set_path(path_);
  return wait_record;
}

std::string WaitChain::describe(std::span<const Hop> hops) const {
  constexpr std::size_t kShown = 5;
  std::vector<std::string> parts;
  for (const Hop& hop : hops.first(std::min(kShown, hops.size())))
    parts.push_back(
        fmt::format("{} waits in {}{}", text_in(hop.rank), text_in(hop.call),
                    hop.communicator == communicator_ ? "" : fmt::format(" on {}", text_in(hop.title))));
  if (hops.size() > kShown) parts.emplace_back("and so on");
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string WaitChain::describe() const {
  if (is_deadlock())
    return fmt::format(
        "a deadlock, in which each rank waits for the next: {}. Make these calls in the same order on all "
        "ranks, or {}",
        describe(path_), words_->way_out_of_deadlock);
  std::string ending(text_in(end_.ending));
  if (path_.size() <= 1) return ending;
  return fmt::format("{}. In between, {}", ending, describe(std::span(path_).subspan(1)));
}

}  // namespace tutti::core
