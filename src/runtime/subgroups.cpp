#include "runtime/subgroups.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/collective_call.hpp"

namespace tutti::core {
namespace {

void require_rank_of(const Communicator& comm, int rank) {
  if (rank < 0 || rank >= comm.topology.ranks())
    fail(TUTTI_INVALID_ARGUMENT, "rank {} does not exist; it must be 0 to {}", rank,
         comm.topology.ranks() - 1);
}

int position_in(std::span<const int> ranks, const Communicator& parent) {
  std::vector<bool> listed(parent.topology.ranks());
  for (const int rank : ranks) {
    require_rank_of(parent, rank);
    if (listed[rank]) fail(TUTTI_INVALID_ARGUMENT, "rank {} is listed twice; list each member once", rank);
    listed[rank] = true;
  }
  if (!listed[parent.rank])
    fail(TUTTI_INVALID_ARGUMENT, "rank {} is not in the list; only the members make this call", parent.rank);
  return static_cast<int>(std::ranges::find(ranks, parent.rank) - ranks.begin());
}

// A member cannot move to another host.
Settings settings_of_child(const Communicator& parent, const tutti_options* options) {
  Settings settings = amend_settings(parent.settings, options);
  if (settings.host != parent.settings.host || settings.pod != parent.settings.pod)
    fail(TUTTI_INVALID_ARGUMENT,
         "a rank keeps its host and its pod; leave options->host and options->pod NULL");
  parse_preferences(settings.algorithm);
  return settings;
}

// Members on different hosts meet at the first one's present address.
Invitation invite(const Communicator& parent, std::span<const int> ranks, std::string_view label) {
  const Invitation& original = parent.lineage.invitation;
  Invitation invitation{original.secret.derive(fmt::format("{} {}", fmt::join(ranks, ","), label),
                                               parent.membership.card(0).host),
                        {}};
  if (parent.seat.network) invitation.inherited_frontage = original.frontage(parent.settings);
  const Cluster& cluster = parent.topology.cluster;
  if (std::ranges::any_of(ranks,
                          [&](int rank) { return cluster.host_of(rank) != cluster.host_of(ranks.front()); }))
    invitation.venue = {.keeper = Venue::Keeper::first_rank_as_before,
                        .addresses = {parent.membership.card(ranks.front()).dialled_address()},
                        .realm = invitation.secret.sign("realm"),
                        .known_to_span_hosts = true};
  return invitation;
}

// Gives up on a member that has left the parent without joining.
class AbsenteeWatch {
 public:
  AbsenteeWatch(Communicator& parent, std::span<const int> ranks) : parent_(parent), ranks_(ranks) {}

  void operator()(std::span<const int> late, bool is_founder) {
    const Membership& membership = parent_.membership;
    membership.patrol();
    const auto lost = std::ranges::find_if(late, [&](int member) {
      return membership.is_gone(ranks_[member]) && (is_founder || !membership.is_elsewhere(ranks_[member]));
    });
    if (lost == late.end() && !read_verdict(membership.segment()) && !membership.is_gone(parent_.rank))
      return;
    if (suspicions_++ == 0) since_ = Clock::now();
    if (suspicions_ < kLooks || Clock::now() - since_ < kTimeForNews / 2) return;
    parent_.health.check();
    if (lost != late.end())
      fail(TUTTI_PEER_LOST, "{} before it could join as rank {} of a group",
           membership.fate_with_cause(ranks_[*lost]), *lost);
  }

 private:
  // A member may have come and gone before the news that it came. Time alone would also pass while this rank
  // is paused.
  static constexpr int kLooks = 8;

  Communicator& parent_;
  std::span<const int> ranks_;
  int suspicions_ = 0;
  Clock::time_point since_;
};

}  // namespace

std::shared_ptr<Communicator> make_subset(Communicator& parent, std::span<const int> ranks,
                                          std::string_view label, const tutti_options* options) {
  const int rank = position_in(ranks, parent);
  const Settings settings = settings_of_child(parent, options);
  parent.health.check();

  std::vector<int> world_ranks(ranks.size());
  std::ranges::transform(ranks, world_ranks.begin(), [&](int member) { return parent.world_rank(member); });
  const double share = static_cast<double>(parent.topology.processors) / parent.topology.ranks();
  return Communicator::create({invite(parent, ranks, label), rank, static_cast<int>(ranks.size()),
                               world_ranks, share, AbsenteeWatch(parent, ranks)},
                              settings, parent.lineage.world);
}

std::shared_ptr<Communicator> make_split(Communicator& parent, int color, int key,
                                         const tutti_options* options) {
  if (color < 0 && color != TUTTI_NO_COLOR)
    fail(TUTTI_INVALID_ARGUMENT, "the color is {}; it must be 0 or more, or TUTTI_NO_COLOR", color);
  settings_of_child(parent, options);

  struct Wish {
    int color;
    int key;
  };
  std::vector<Wish> wishes(parent.topology.ranks(), {color, key});
  CollectiveCall gather(parent, {Routine::all_gather, &wishes[parent.rank], wishes.data(), sizeof(Wish)});
  gather.sign_as({Routine::split, 0, TUTTI_U8, Operator::sum, 0});
  gather.enlist();
  drive(gather);
  if (color == TUTTI_NO_COLOR) return nullptr;

  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(wishes); ++rank)
    if (wishes[rank].color == color) ranks.push_back(rank);
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return wishes[rank].key; });
  return make_subset(parent, ranks, fmt::format("split {}", gather.ticket()), options);
}

int translate_rank(const Communicator& from, int rank, const Communicator& to) {
  require_rank_of(from, rank);
  if (from.lineage.world != to.lineage.world)
    fail(TUTTI_INVALID_ARGUMENT, "the two communicators are unrelated; both must descend from one");
  for (int candidate = 0; candidate < to.topology.ranks(); ++candidate)
    if (to.world_rank(candidate) == from.world_rank(rank)) return candidate;
  return TUTTI_NO_RANK;
}

}  // namespace tutti::core
