#include "watchdog/wait_chain.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// A rank that computes beside a nonblocking call is still free to make the call that opens the circle.
WaitNote judge_circle(std::span<const Hop> circle) {
  const auto is_free = [](const Hop& hop) { return hop.background_of != 0; };
  const auto free = std::ranges::find_if(circle, is_free);
  if (free == circle.end() || std::ranges::all_of(circle, is_free)) return {.kind = WaitNote::Kind::deadlock};
  WaitNote note{.kind = WaitNote::Kind::waiting, .culprits = {free->background_of}};
  set_text(note.ending, fmt::format("{} is late, with {} pending in the background. If it polls that call "
                                    "before it goes on, the ranks make their calls in different orders",
                                    text_in(free->rank), text_in(free->call)));
  return note;
}

// The rank at which a trail ends may have failed elsewhere since the last note was written.
void acquit_if_victim(WaitNote& end, const Roster& roster) {
  const std::string cause = roster.first_cause(end.next);
  const std::string ending(text_in(end.ending));
  if (cause.empty() || first_cause_in(ending) != ending) return;
  end.ending = {};
  set_text(end.ending, ending + cause);
  std::ranges::replace(end.culprits, roster.card(end.next).process, 0);
}

}  // namespace

Trail::Trail(const Roster& roster, const WaitNote& first) : communicator_(roster.identity()) {
  const Clock::time_point since = first.since;
  for (std::optional<WaitNote> note = first; note;) {
    end_ = *note;
    end_.since = since;
    for (const Hop& hop : note->path()) {
      if (const auto earlier = std::ranges::find(path_, hop.id, &Hop::id); earlier != path_.end()) {
        end_ = judge_circle({earlier, path_.end()});
        end_.since = since;
        return;
      }
      path_.push_back(hop);
    }
    if (note->next < 0 || note->next >= roster.ranks()) return;
    ranks_.push_back(note->next);
    note = roster.wait_of(note->next);
  }
  acquit_if_victim(end_, roster);
}

WaitNote Trail::summary() const {
  WaitNote note = end_;
  note.next = TUTTI_NO_RANK;
  note.set_path(path_);
  return note;
}

std::string Trail::describe(std::span<const Hop> hops) const {
  constexpr std::size_t kShown = 5;
  std::vector<std::string> parts;
  for (const Hop& hop : hops.first(std::min(kShown, hops.size())))
    parts.push_back(fmt::format(
        "{} waits in {}{}", text_in(hop.rank), text_in(hop.call),
        hop.communicator == communicator_ ? "" : " on communicator " + short_identity(hop.communicator)));
  if (hops.size() > kShown) parts.emplace_back("and so on");
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string Trail::describe() const {
  if (is_deadlock())
    return fmt::format(
        "a deadlock, in which each rank waits for the next: {}. Make these calls in the same order on all "
        "ranks, or put them in a group",
        describe(path_));
  std::string ending(text_in(end_.ending));
  if (path_.size() <= 1) return ending;
  return fmt::format("{}. In between, {}", ending, describe(std::span(path_).subspan(1)));
}

}  // namespace tutti::core
