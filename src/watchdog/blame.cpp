#include "watchdog/blame.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/wait.hpp"

namespace tutti::core {
namespace {

// Looking at a process costs a file's reading, and every waiting rank looks many times a second.
constexpr std::size_t kMostProcessesLookedAt = 4;

// Grows with every post and release of the rank.
std::uint64_t position_of(const Segment& segment, int rank) {
  const std::uint64_t round = segment.rank_state(rank).released.load(std::memory_order_acquire) + 1;
  if (!segment.has_region(rank)) return round << kStageBits;
  return std::max(round << kStageBits,
                  segment.region(rank).flags[round % kFlagDepth].stamp.load(std::memory_order_acquire));
}

template <class Measure>
std::vector<int> hindmost_peers(int rank, int ranks, Measure measure) {
  std::vector<int> hindmost;
  std::uint64_t lowest = UINT64_MAX;
  for (int peer = 0; peer < ranks; ++peer) {
    const std::uint64_t value = measure(peer);
    if (peer == rank || value > lowest) continue;
    if (value < lowest) hindmost.clear();
    lowest = value;
    hindmost.push_back(peer);
  }
  return hindmost;
}

}  // namespace

std::uint64_t BlameFinder::begin_ping() const {
  if (network_ == nullptr) return 0;
  const std::uint64_t number =
      membership_.segment().header().ping.fetch_add(1, std::memory_order_acq_rel) + 1;
  network_->propagate();
  return number;
}

std::uint64_t BlameFinder::recent_ping() const {
  Header& header = membership_.segment().header();
  return network_ == nullptr || header.inquiries.is_due(slowdown_of_pings(membership_.ranks()))
             ? begin_ping()
             : header.ping.load(std::memory_order_acquire);
}

std::vector<int> BlameFinder::silent_since(std::uint64_t ping, bool of_neighbours_too) const {
  std::vector<int> silent;
  for (int peer = 0; ping != 0 && peer < membership_.ranks(); ++peer)
    if (!membership_.has_ended(peer) && (of_neighbours_too || membership_.is_elsewhere(peer)) &&
        membership_.member(peer).answered.load(std::memory_order_acquire) < ping)
      silent.push_back(peer);
  return silent;
}

std::vector<int> BlameFinder::ping_all(bool of_neighbours_too) const {
  const std::uint64_t ping = begin_ping();
  wait_until([&] { return silent_since(ping, of_neighbours_too).empty(); }, kTimeToAnswer);
  return silent_since(ping, of_neighbours_too);
}

std::vector<int> BlameFinder::frozen_ranks() const {
  std::vector<int> frozen = ping_all(true);
  for (int peer = 0; network_ == nullptr && peer < membership_.ranks(); ++peer)
    if (membership_.is_stopped(peer)) frozen.push_back(peer);
  return frozen;
}

// The rank that this one waits for may itself be waiting, so suspect those that are furthest behind.
StallCause BlameFinder::stall_cause_of_collective(int blocker) const {
  const Segment& segment = membership_.segment();
  const int rank = membership_.rank();
  const std::string call = calls_.latest_call_of(rank);
  const auto late = hindmost_peers(rank, segment.ranks(), [&](int peer) { return calls_.calls_of(peer); });
  if (!late.empty() && calls_.calls_of(late[0]) < calls_.calls_of(rank))
    return {call, late, "not entered " + call, true};
  auto stuck = hindmost_peers(rank, segment.ranks(), [&](int peer) { return position_of(segment, peer); });
  if (std::ranges::count(stuck, blocker) != 0) stuck = {blocker};
  return {call, stuck, fmt::format("entered {} but stopped making progress", call), true, true};
}

void BlameFinder::watch(std::span<const int> ranks) const {
  bool is_new = false;
  for (const int rank : ranks) is_new |= membership_.is_elsewhere(rank) && membership_.watch(rank);
  if (is_new) network_->propagate();
}

std::string BlameFinder::describe_late(const StallCause& stall_cause, std::span<const int> ranks) const {
  if (ranks.empty()) return stall_cause.lapse;
  std::string text =
      fmt::format("{} {} {}", membership_.name(ranks), ranks.size() == 1 ? "has" : "have", stall_cause.lapse);
  if (!stall_cause.suspects_are_inside && (ranks.size() == 1 || stall_cause.is_collective))
    text += fmt::format("; {} last {} was {}", ranks.size() == 1 ? "its" : "their",
                        stall_cause.is_collective ? "call" : "collective", calls_.latest_call_of(ranks[0]));
  return text + membership_.first_cause(ranks[0]);
}

std::string BlameFinder::describe_frozen(std::span<const int> ranks) const {
  const bool is_certain = std::ranges::all_of(ranks, [&](int rank) { return membership_.is_stopped(rank); });
  const bool is_one = ranks.size() == 1;
  return fmt::format("{} {} {}; {}", membership_.name(ranks), is_one ? "is" : "are",
                     is_certain ? "frozen by a signal or a debugger" : "silent, so frozen or cut off",
                     calls_.last_word_on(ranks[0], is_one ? "its" : "the first one's", is_certain));
}

std::vector<int> BlameFinder::culprits_of(const WaitChain& chain) const {
  const auto is_culprit = [&](int rank) { return chain.blames(membership_.peer_info(rank)); };
  if (chain.is_deadlock()) return {};
  std::vector<int> blamed;
  for (int rank = 0; rank < membership_.ranks(); ++rank)
    if (is_culprit(rank)) blamed.push_back(rank);
  // Ranks that share a process cannot be told apart, unless the chain ends at one.
  std::vector<int> culprits;
  std::ranges::copy_if(blamed, std::back_inserter(culprits), [&](int rank) {
    const auto process_of = [&](int other) { return membership_.peer_info(other).process; };
    return std::ranges::count(blamed, process_of(rank), process_of) == 1 ||
           (!chain.ranks().empty() && rank == chain.ranks().back() && !membership_.wait_of(rank));
  });
  return culprits;
}

Finding BlameFinder::investigate(const StallCause& stall_cause, std::uint64_t wait, Clock::time_point since,
                                 std::vector<int> frozen, bool follows_distant_waits) const {
  WaitRecord wait_record{.kind = WaitRecord::Kind::waiting, .length = 1, .since = since};
  Hop& own = wait_record.hops.front() = {wait, membership_.identity(), 0, {}, {}, {}};
  if (awaiter_of_inspected_work.kind != Awaiter::Kind::a_thread)
    own.background_of = membership_.peer_info(membership_.rank()).process;
  set_text(own.rank, membership_.name(membership_.rank()));
  set_text(own.call, stall_cause.call);
  set_text(own.title, membership_.title());
  const auto blame = [&](std::span<const int> ranks, const std::string& reason) {
    for (std::size_t index = 0; index < wait_record.culprits.size(); ++index)
      wait_record.culprits[index] = index < ranks.size() ? membership_.peer_info(ranks[index]).process : 0;
    set_text(wait_record.ending, reason);
  };

  // A suspect that waits for nobody is at the end of its chain.
  std::vector<int> ends = stall_cause.suspects;
  if (!stall_cause.suspects_are_inside) {
    if (follows_distant_waits) watch(ends);
    std::erase_if(ends, [&](int rank) { return membership_.wait_of(rank).has_value(); });
  }
  // One that has had an error elsewhere is a victim too, and has seen to the blame.
  const auto is_victim = [&](int rank) { return !membership_.first_cause(rank).empty(); };
  const bool has_only_victims = !ends.empty() && std::ranges::all_of(ends, is_victim);
  if (!has_only_victims) std::erase_if(ends, is_victim);
  const std::vector<int>& named = ends.empty() ? stall_cause.suspects : ends;
  if (!stall_cause.suspects_are_inside && !named.empty())
    wait_record.next = static_cast<std::int16_t>(named[0]);
  blame(has_only_victims ? std::span<const int>() : named, describe_late(stall_cause, named));

  const WaitChain chain(membership_, wait_record);
  if (follows_distant_waits) watch(chain.ranks());
  if (!stall_cause.is_collective)
    std::erase_if(frozen, [&](int rank) {
      return std::ranges::count(stall_cause.suspects, rank) + std::ranges::count(chain.ranks(), rank) == 0;
    });
  for (std::size_t index = 0; frozen.empty() && index < std::min(named.size(), kMostProcessesLookedAt);
       ++index)
    if (membership_.is_stopped(named[index])) frozen = {named[index]};
  const std::vector<int> culprits = ends.empty() || has_only_victims ? culprits_of(chain) : ends;
  if (frozen.empty()) return {wait_record, chain, culprits};
  // News of a frozen rank may be old, so it is at fault even where the chain seems to end elsewhere.
  wait_record.next = TUTTI_NO_RANK;
  blame(frozen, describe_frozen(frozen));
  return {wait_record, {membership_, wait_record}, frozen};
}

}  // namespace tutti::core
