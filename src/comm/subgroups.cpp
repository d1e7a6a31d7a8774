#include "comm/subgroups.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "collective/collective_call.hpp"
#include "comm/rank_list.hpp"

namespace tutti::core {

namespace {

// Members on different hosts meet at the first one's present address.
UniqueId invite(const Communicator& parent, std::span<const int> ranks, std::string_view label) {
  const UniqueId& original = parent.unique_id;
  UniqueId unique_id{
      original.secret.combined_with(parent.membership.peer_info(0).key)
          .derive(fmt::format("{} {}", fmt::join(ranks, ","), label), parent.membership.identity()),
      {}};
  unique_id.inherited_listen_spec = original.inherited_listen_spec;
  if (parent.resources.network) unique_id.inherited_listen_spec = parent.resources.network->listen_spec();
  const Cluster& cluster = parent.topology.cluster;
  if (std::ranges::any_of(ranks,
                          [&](int rank) { return cluster.host_of(rank) != cluster.host_of(ranks.front()); }))
    unique_id.meeting_place = {.keeper = MeetingPlace::Keeper::first_rank_as_before,
                               .addresses = {parent.membership.peer_info(ranks.front()).connect_address()},
                               .realm = unique_id.secret.sign("realm"),
                               .known_to_span_hosts = true};
  return unique_id;
}

class LateRankWatch {
 public:
  LateRankWatch(Communicator& parent, std::span<const int> ranks, const InspectLateRank& inspect)
      : parent_(parent), ranks_(ranks), inspect_(inspect) {}

  void note_wait(std::span<const int> late) {
    stall_cause_.suspects.clear();
    for (const int member : late)
      if (member < std::ssize(ranks_)) stall_cause_.suspects.push_back(ranks_[member]);
    std::ranges::sort(stall_cause_.suspects);
    // The join has a deadline of its own.
    const Seconds waited = stopwatch_.elapsed();
    if (!stall_cause_.suspects.empty())
      stall_timer_.keep(parent_.watchdog, waited, std::max(2 * waited, parent_.watchdog.timeout()),
                        [&] { return stall_cause_; });
  }

  void note_wait_for_process(int pid) {
    const Membership& membership = parent_.membership;
    // Of ranks that are threads, any may be the one.
    if (pid == membership.peer_info(parent_.rank).pid) return;
    for (int member = 0; member < std::ssize(ranks_); ++member)
      if (!membership.is_elsewhere(ranks_[member]) && membership.peer_info(ranks_[member]).pid == pid)
        return note_wait({&member, 1});
  }

  void look(std::span<const int> late, bool is_leader) {
    parent_.watchdog.refuse_if_aborted_since(aborts_);
    note_wait(late);
    parent_.membership.probe_peers();
    try {
      for (const int member : late)
        if (member < std::ssize(ranks_) && (is_leader || !parent_.membership.is_elsewhere(ranks_[member])))
          inspect_(ranks_[member], member);
      suspicions_ = 0;
    } catch (const Error&) {
      if (suspicions_++ == 0) suspicious_since_ = Clock::now();
      if (suspicions_ >= kLooks && Clock::now() - suspicious_since_ >= kPropagationTime / 2) throw;
    }
  }

  // Those who seem absent may only be waiting for the rank that keeps the meeting, or for a third.
  Error explain(const Error& error) const {
    const BlameFinder& blame_finder = parent_.watchdog.blame_finder();
    std::vector<int> frozen = blame_finder.frozen_ranks();
    if (frozen.empty() && error.status() != TUTTI_TIMEOUT) return with_dead_member(error);
    if (frozen.empty() && stall_cause_.suspects.empty()) return error;
    const Finding finding = blame_finder.investigate(stall_cause_, 0, {}, std::move(frozen));
    if (error.status() == TUTTI_TIMEOUT)
      for (const int rank : finding.culprits) parent_.membership.blame_while_absent(rank);
    return {error.status(), fmt::format("{}. In the parent, {}", error.what(), finding.chain.describe())};
  }

 private:
  // The meeting sees only that a host has left, and counts its ranks as the new communicator would.
  Error with_dead_member(const Error& error) const {
    if (std::string_view(error.what()).find("(pid ") != std::string_view::npos) return error;
    const Membership& membership = parent_.membership;
    auto dead = ranks_.end();
    const auto is_known = [&] {
      membership.probe_peers();
      dead =
          std::ranges::find(ranks_, Presence::vanished, [&](int rank) { return membership.presence(rank); });
      return dead != ranks_.end();
    };
    if (!wait_until(is_known, kPropagationTime)) return error;
    return {error.status(), fmt::format("{}. In the parent, {}", error.what(), membership.fate(*dead))};
  }

  // A member may have come and gone before the news that it came. Time alone would also pass while this rank
  // is paused.
  static constexpr int kLooks = 8;

  Communicator& parent_;
  std::span<const int> ranks_;
  const InspectLateRank& inspect_;
  StallCause stall_cause_{"the making of a communicator", {}, "not joined it", true};
  StallTimer stall_timer_;
  std::uint64_t aborts_ = parent_.watchdog.aborts();
  Stopwatch stopwatch_;
  int suspicions_ = 0;
  Clock::time_point suspicious_since_;
};

}  // namespace

// A member cannot move to another host.
Settings settings_of_child(const Communicator& parent, const tutti_options* options) {
  Settings settings = amend_settings(parent.settings, options);
  if (settings.host != parent.settings.host || settings.pod != parent.settings.pod)
    fail(TUTTI_INVALID_ARGUMENT,
         "a rank keeps its host and its pod; leave options->host and options->pod NULL");
  return Communicator::prepare(std::move(settings));
}

InspectLateRank while_healthy(Communicator& parent) {
  return [&parent](int rank, int new_rank) {
    parent.watchdog.check();
    if (parent.membership.is_gone(rank))
      fail(TUTTI_PEER_LOST, "{} before it could join as rank {} of a group",
           parent.membership.fate_with_cause(rank), new_rank);
  };
}

std::shared_ptr<Communicator> join_from(Communicator& parent, std::span<const int> ranks,
                                        JoinRequest join_request, const Settings& settings,
                                        const InspectLateRank& inspect) {
  LateRankWatch watch(parent, ranks, inspect);
  join_request.inspect_late_ranks = std::bind_front(&LateRankWatch::look, &watch);
  join_request.note_wait_for_leader = [&](int pid) { watch.note_wait_for_process(pid); };
  join_request.note_wait_for_link = [&](int member) { watch.note_wait({&member, 1}); };
  try {
    return Communicator::create(join_request, settings, join_request.world_ranks.empty() ? 0 : parent.world);
  } catch (const Error& error) {
    if (error.status() != TUTTI_TIMEOUT && error.status() != TUTTI_PEER_LOST) throw;
    const Error explained = watch.explain(error);
    parent.watchdog.wait_table().post_local_error(explained);
    throw Error(explained);
  }
}

std::shared_ptr<Communicator> gather_members(Communicator& parent, std::span<const int> ranks,
                                             std::string_view label, const Settings& settings,
                                             const InspectLateRank& inspect) {
  std::vector<int> world_ranks(ranks.size());
  std::ranges::transform(ranks, world_ranks.begin(),
                         [&](int member) { return parent.membership.world_rank(member); });
  const double share = static_cast<double>(parent.topology.processors) / parent.topology.ranks();
  return join_from(
      parent, ranks,
      {invite(parent, ranks, label), position_in(ranks, parent.rank, parent.topology.ranks()),
       static_cast<int>(ranks.size()), world_ranks, share, parent.membership.peer_info(parent.rank).domains,
       parent.resources.thread_pool ? parent.resources.thread_pool->threads() : 1},
      settings, inspect);
}

std::shared_ptr<Communicator> make_subset(Communicator& parent, std::span<const int> ranks,
                                          std::string_view label, const tutti_options* options) {
  position_in(ranks, parent.rank, parent.topology.ranks());
  const Settings settings = settings_of_child(parent, options);
  parent.watchdog.check();
  return gather_members(parent, ranks, label, settings, while_healthy(parent));
}

std::shared_ptr<Communicator> make_split(Communicator& parent, int color, int key,
                                         const tutti_options* options) {
  if (color < 0 && color != TUTTI_NO_COLOR)
    fail(TUTTI_INVALID_ARGUMENT, "the color is {}; it must be 0 or more, or TUTTI_NO_COLOR", color);
  const Settings settings = settings_of_child(parent, options);

  struct Wish {
    int color;
    int key;
  };
  std::vector<Wish> wishes(parent.topology.ranks(), {color, key});
  const std::uint64_t number = gather_as(Routine::split, parent.collectives, wishes);
  if (color == TUTTI_NO_COLOR) return nullptr;

  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(wishes); ++rank)
    if (wishes[rank].color == color) ranks.push_back(rank);
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return wishes[rank].key; });
  parent.watchdog.check();
  return gather_members(parent, ranks, fmt::format("split {}", number), settings, while_healthy(parent));
}

int translate_rank(const Communicator& from, int rank, const Communicator& to) {
  require_rank_below(from.topology.ranks(), rank);
  if (from.world != to.world)
    fail(TUTTI_INVALID_ARGUMENT, "the two communicators are unrelated; both must descend from one");
  for (int candidate = 0; candidate < to.topology.ranks(); ++candidate)
    if (to.membership.world_rank(candidate) == from.membership.world_rank(rank)) return candidate;
  return TUTTI_NO_RANK;
}

}  // namespace tutti::core
