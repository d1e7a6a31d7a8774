#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/text.hpp"
#include "cli/common/layout.hpp"
#include "cli/common/printing.hpp"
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
  return std::string(core::trim(words));
}

Json wait_state(const core::Roster& roster, int rank, const core::WaitRecord& wait_record) {
  const core::Hop& own = wait_record.hops.front();
  const double seconds = core::Seconds(core::Clock::now() - wait_record.since).count();
  // That communicator's own lines say for whom.
  const std::string cause = own.communicator != roster.identity()
                                ? fmt::format(" on {}", core::text_in(own.title))
                                : ": " + core::WaitChain(roster, wait_record).describe();
  return {{"state", "waiting"},
          {"description", fmt::format("{} has waited {:.1f} s in {}{}", roster.name(rank), seconds,
                                      core::text_in(own.call), cause)},
          {"waiting_in", core::text_in(own.call)},
          {"waited_seconds", seconds}};
}

Json state_of(const LiveSegment& live, int rank, Activity before, core::Seconds interval) {
  const core::Roster& roster = live.roster;
  const auto latest = core::FlightRecorder(roster.segment(), rank).history_of(rank, 1);
  const auto with_call = [&](const char* state, const std::string& words) {
    return Json{{"state", state},
                {"description",
                 fmt::format("{}; its last call was {}", words, latest.empty() ? "none" : latest.back())},
                {"last_call", latest.empty() ? Json() : Json(latest.back())}};
  };
  const std::string name = roster.name(rank);
  if (roster.is_gone(rank)) return with_call("gone", roster.fate(rank));
  if (live.has_died_unnoticed(rank)) return with_call("gone", name + " has ended");
  if (roster.is_stopped(rank)) return with_call("frozen", name + " is frozen by a signal or a debugger");
  if (const auto wait_record = roster.wait_of(rank)) return wait_state(roster, rank, *wait_record);
  const Activity now = Activity::of(roster, rank);
  if (now.calls == before.calls)
    return now.rounds != before.rounds ? with_call("moving data", name + " is moving data")
                                       : with_call("outside calls", name + " is outside any call");
  const double rate = static_cast<double>(now.calls - before.calls) / interval.count();
  Json state = with_call("calling", fmt::format("{} makes {:.0f} calls a second", name, rate));
  state["calls_per_second"] = rate;
  return state;
}

Json communicator_of(const LiveSegment& live, std::span<const Activity> before, core::Seconds interval,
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
  Json ranks = Json::array();
  for (const int rank : here) {
    Json entry{{"rank", rank}, {"pid", static_cast<int>(roster.peer_info(rank).pid)}};
    entry.update(absent.empty()
                     ? state_of(live, rank, before[rank], interval)
                     : Json{{"state", "joined"}, {"description", roster.name(rank) + " has joined"}});
    entry["calls"] = core::FlightRecorder(roster.segment(), rank).history_of(rank, history);
    ranks.push_back(std::move(entry));
  }
  const auto shared_error = core::read_shared_error(roster.segment());
  return {{"name", absent.empty() ? roster.title() : "communicator being made"},
          {"size", roster.ranks()},
          {"command", command_of(live.holders.front())},
          {"failure", shared_error ? Json(shared_error->what()) : Json()},
          {"ranks", ranks},
          {"ranks_not_joined", absent},
          {"ranks_on_other_hosts", distant}};
}

void print_communicator(const Json& communicator) {
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  print_line(0, fmt::format("{} with {}: {}", text(communicator["name"]),
                            counted(communicator["size"].get<std::size_t>(), "rank"),
                            core::printable(text(communicator["command"]), 80)));
  if (!communicator["failure"].is_null()) print_line(2, "it has failed: " + text(communicator["failure"]));
  for (const Json& rank : communicator["ranks"]) {
    print_line(2, text(rank["description"]));
    for (const Json& call : rank["calls"]) print_line(6, text(call));
  }
  const auto print_ranks = [](const char* label, const Json& ranks) {
    if (!ranks.empty()) print_line(2, label + core::name_ranks(ranks.get<std::vector<int>>()));
  };
  print_ranks("not here yet: ", communicator["ranks_not_joined"]);
  print_ranks("on other hosts: ", communicator["ranks_on_other_hosts"]);
}

void print_status(const Json& report) {
  for (const Json& communicator : report["communicators"]) print_communicator(communicator);
  if (report["communicators"].empty())
    fmt::print("no process {}of this user has a communicator on this host\n",
               report["pid"].is_null() ? "" : report["pid"].dump() + " ");
  if (const Json& others = report["communicators_of_other_releases"]; others != 0)
    fmt::print("{} communicators belong to another release; use its `tutti status`\n", others.dump());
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
  Json communicators = Json::array();
  for (std::size_t index = 0; index < live.segments.size(); ++index)
    communicators.push_back(
        communicator_of(live.segments[index], before[index], core::Clock::now() - start, options.calls));
  publish({{"pid", options.pid == 0 ? Json() : Json(options.pid)},
           {"communicators", communicators},
           {"communicators_of_other_releases", live.of_other_releases}},
          print_status);
  return kSuccess;
}

}  // namespace tutti::cli
