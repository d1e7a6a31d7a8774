#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "base/text.hpp"
#include "cli/status/live_segments.hpp"
#include "cli/status/status.hpp"
#include "watchdog/flight_recorder.hpp"
#include "watchdog/wait_chain.hpp"

namespace tutti::cli {
namespace {

// Calls are not timed, since that would cost more than a short one takes. So this looks twice.
constexpr core::Seconds kBetweenLooks{0.3};
constexpr std::size_t kLongestLine = 2000;

struct Activity {
  static Activity of(const core::Roster& roster, int rank) {
    const core::RankState& rank_state = roster.segment().rank_state(rank);
    return {rank_state.calls.load(std::memory_order_acquire) +
                rank_state.peer_calls.load(std::memory_order_acquire),
            rank_state.released.load(std::memory_order_acquire)};
  }

  std::uint64_t calls;
  std::uint64_t rounds;
};

void print_line(int indent, const std::string& text) {
  fmt::print("{:{}}{}\n", "", indent, core::printable(text, kLongestLine));
}

std::string command_of(int pid) {
  std::string words = core::read_text_file(fmt::format("/proc/{}/cmdline", pid));
  std::ranges::replace(words, '\0', ' ');
  return core::printable(std::string(core::trim(words)), 80);
}

std::string describe_wait(const core::Roster& roster, const core::WaitRecord& wait_record) {
  const core::Hop& own = wait_record.hops.front();
  const std::string waiting =
      fmt::format("has waited {:.1f} s in {}", core::Seconds(core::Clock::now() - wait_record.since).count(),
                  core::text_in(own.call));
  // That communicator's own lines say for whom.
  if (own.communicator != roster.identity())
    return fmt::format("{} on communicator {}", waiting, core::short_identity(own.communicator));
  return fmt::format("{}: {}", waiting, core::WaitChain(roster, wait_record).describe());
}

std::string describe_rank(const LiveSegment& live, int rank, Activity before, core::Seconds interval) {
  const core::Roster& roster = live.roster;
  const auto latest = core::FlightRecorder(roster.segment(), rank).history_of(rank, 1);
  const auto with_call = [&](const std::string& state) {
    return fmt::format("{}; its last call was {}", state, latest.empty() ? "none" : latest.back());
  };
  const std::string name = roster.name(rank);
  if (roster.is_gone(rank)) return with_call(roster.fate(rank));
  if (live.has_died_unnoticed(rank)) return with_call(name + " has ended");
  if (roster.is_stopped(rank)) return with_call(name + " is frozen by a signal or a debugger");
  if (const auto wait_record = roster.wait_of(rank))
    return fmt::format("{} {}", name, describe_wait(roster, *wait_record));
  const Activity now = Activity::of(roster, rank);
  if (now.calls != before.calls)
    return with_call(fmt::format("{} makes {:.0f} calls a second", name,
                                 static_cast<double>(now.calls - before.calls) / interval.count()));
  return with_call(name + (now.rounds != before.rounds ? " is moving data" : " is outside any call"));
}

void print_segment(const LiveSegment& live, std::span<const Activity> before, core::Seconds interval,
                   std::size_t history) {
  const core::Roster& roster = live.roster;
  std::vector<int> absent;
  std::vector<int> distant;
  std::vector<int> here;
  for (int rank = 0; rank < roster.ranks(); ++rank)
    (roster.presence(rank) < core::Presence::present ? absent
     : roster.is_elsewhere(rank)                     ? distant
                                                     : here)
        .push_back(rank);
  print_line(
      0, fmt::format("communicator {} with {} rank{}: {}",
                     absent.empty() ? core::short_identity(roster.identity()) : "being made", roster.ranks(),
                     roster.ranks() == 1 ? "" : "s", command_of(live.holders.front())));
  if (const auto shared_error = core::read_shared_error(roster.segment()))
    print_line(2, fmt::format("it has failed: {}", shared_error->what()));
  for (const int rank : here) {
    print_line(2, absent.empty() ? describe_rank(live, rank, before[rank], interval)
                                 : roster.name(rank) + " has joined");
    for (const std::string& call : core::FlightRecorder(roster.segment(), rank).history_of(rank, history))
      print_line(6, call);
  }
  if (!absent.empty()) print_line(2, "not here yet: " + core::name_ranks(absent));
  if (!distant.empty()) print_line(2, "on other hosts: " + core::name_ranks(distant));
}

}  // namespace

int status(const StatusOptions& options) {
  LiveSegments live = find_live_segments();
  if (options.pid != 0)
    std::erase_if(live.segments, [&](const LiveSegment& found) {
      return std::ranges::count(found.holders, options.pid) == 0;
    });
  std::vector<std::vector<Activity>> before;
  for (const LiveSegment& found : live.segments) {
    std::vector<Activity>& ranks = before.emplace_back(found.roster.ranks());
    for (int rank = 0; rank < found.roster.ranks(); ++rank)
      if (!found.roster.is_elsewhere(rank)) ranks[rank] = Activity::of(found.roster, rank);
  }
  const auto start = core::Clock::now();
  if (!live.segments.empty()) std::this_thread::sleep_for(kBetweenLooks);
  for (std::size_t index = 0; index < live.segments.size(); ++index)
    print_segment(live.segments[index], before[index], core::Clock::now() - start, options.calls);
  if (live.segments.empty())
    fmt::print("{} has a communicator on this host\n",
               options.pid == 0 ? "no process of this user"
                                : fmt::format("no process {} of this user", options.pid));
  if (live.of_other_releases != 0)
    fmt::print("{} communicators belong to another release; use its `tutti status`\n",
               live.of_other_releases);
  return kSuccess;
}

}  // namespace tutti::cli
