#include "comm/recovery.hpp"

#include <algorithm>
#include <numeric>

#include "collective/collective_call.hpp"
#include "comm/rank_list.hpp"
#include "comm/subgroups.hpp"

namespace tutti::core {
namespace {

// Ranks with different lists never meet, so each also publishes on the parent what it is attempting.
struct Proposal {
  static constexpr int kListBits = 39;

  static Proposal of(const Roster& roster, int rank) {
    const std::uint64_t word = roster.member(rank).proposal.load(std::memory_order_acquire);
    return {word >> (kListBits + 1), word >> 1 & ((std::uint64_t{1} << kListBits) - 1), (word & 1) != 0};
  }
  std::uint64_t word() const { return attempt << (kListBits + 1) | list << 1 | (is_over ? 1 : 0); }

  // From 1.
  std::uint64_t attempt;
  // A hash of the survivors.
  std::uint64_t list;
  bool is_over;
};

class Attempt {
 public:
  // It joins the latest attempt of any survivor that is still open, or else begins the next.
  Attempt(const Communicator& parent, std::span<const int> survivors) : parent_(parent) {
    parent.watchdog.blame_finder().ping_all(false);
    for (const int rank : survivors) {
      const Proposal theirs = Proposal::of(parent.membership, rank);
      own_.attempt = std::max(own_.attempt, theirs.attempt + (theirs.is_over ? 1 : 0));
      own_.list = mix(own_.list, rank + 1);
    }
    own_.list >>= 64 - Proposal::kListBits;
    publish();
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() {
    own_.is_over = true;
    publish();
  }

  std::string label() const { return fmt::format("shrink {}", own_.attempt); }

  // Throws if the rank will not come.
  void inspect(int rank) const {
    const Membership& membership = parent_.membership;
    const Proposal theirs = Proposal::of(membership, rank);
    if (theirs.attempt == own_.attempt && theirs.list != own_.list)
      fail(TUTTI_MISMATCH,
           "{} excludes other ranks than rank {} does; ask again which ranks have failed, and retry",
           membership.name(rank), parent_.rank);
    if (membership.has_ended(rank))
      fail(TUTTI_PEER_LOST, "{} before the shrink was done; exclude it too, and retry",
           membership.fate(rank));
    if (theirs.word() > own_.word())
      fail(TUTTI_PEER_LOST,
           "{} has given up this attempt to shrink; ask again which ranks have failed, and retry",
           membership.name(rank));
  }

 private:
  // The overlay passes it on at its next tick.
  void publish() const {
    parent_.membership.member(parent_.rank).proposal.store(own_.word(), std::memory_order_release);
  }

  const Communicator& parent_;
  Proposal own_{1, 0, false};
};

std::vector<int> all_ranks_of(const Communicator& comm) {
  std::vector<int> ranks(comm.topology.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

}  // namespace

std::vector<int> failed_ranks(const Communicator& comm) {
  const Membership& membership = comm.membership;
  membership.probe_peers_now();
  comm.watchdog.blame_finder().ping_all(false);
  std::vector<int> failed = all_ranks_of(comm);
  std::erase_if(failed, [&](int rank) { return !membership.has_ended(rank) && !membership.is_blamed(rank); });
  return failed;
}

std::shared_ptr<Communicator> shrink(Communicator& parent, std::span<const int> excluded,
                                     const tutti_options* options) {
  std::vector<int> survivors = all_ranks_of(parent);
  for (const int rank : excluded) {
    require_rank_below(parent.topology.ranks(), rank);
    if (rank == parent.rank)
      fail(TUTTI_INVALID_ARGUMENT, "rank {} is itself excluded; only the others make this call", rank);
    std::erase(survivors, rank);
  }
  const Settings settings = settings_of_child(parent, options);

  const std::uint64_t aborts = parent.watchdog.aborts();
  const Attempt attempt(parent, survivors);
  parent.watchdog.refuse_if_aborted_since(aborts);
  return gather_members(parent, survivors, attempt.label(), settings,
                        [&](int rank, int /*new_rank*/) { attempt.inspect(rank); });
}

std::shared_ptr<Communicator> grow(Communicator& parent, const tutti_id* id, int ranks,
                                   const tutti_options* options) {
  if (ranks < parent.topology.ranks() || ranks > kMaxRanks)
    fail(TUTTI_INVALID_ARGUMENT, "the size is {}; it counts old and new ranks, and must be {} to {}", ranks,
         parent.topology.ranks(), kMaxRanks);
  const Settings settings = settings_of_child(parent, options);
  std::vector<tutti_id> ids(parent.topology.ranks());
  if (id != nullptr) ids[parent.rank] = UniqueId::from_id(*id).to_id();

  gather_as(Routine::grow, parent.collectives, ids, ranks);
  const auto equals = [](const tutti_id& one) {
    return [&one](const tutti_id& other) { return std::ranges::equal(one.bytes, other.bytes); };
  };
  const tutti_id none{};
  std::erase_if(ids, equals(none));
  if (ids.empty() || !std::ranges::all_of(ids, equals(ids.front())))
    fail(TUTTI_INVALID_ARGUMENT, "the ranks gave {}; one rank gives the newcomers' id, and the others NULL",
         ids.empty() ? "no id" : "different ids");

  return join_from(parent, all_ranks_of(parent), {UniqueId::from_id(ids.front()), parent.rank, ranks},
                   settings, while_healthy(parent));
}

}  // namespace tutti::core
