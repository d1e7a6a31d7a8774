#include "shm/membership.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "net/local_socket.hpp"

namespace tutti::core {
namespace {

// `visit` gets each rank of this host that has registered.
template <class Visit>
void for_each_rank_here(const Segment& segment, Visit visit) {
  std::ranges::for_each(segment.local_ranks(), visit);
  for (int rank = 0; segment.local_ranks().empty() && rank < segment.ranks(); ++rank)
    if (const Member& member = segment.member(rank);
        member.presence.load(std::memory_order_acquire) >= Presence::present &&
        member.peer_info.host == segment.header().nonce)
      visit(rank);
}

void notify_all_ranks(const Segment& segment) {
  segment.header().joining.notify();
  for_each_rank_here(segment, [&](int rank) {
    segment.rank_state(rank).posted.notify();
    segment.rank_state(rank).messages.notify();
  });
}

bool depart(Member& member, Presence how) {
  Presence expected = Presence::present;
  return member.presence.compare_exchange_strong(expected, how, std::memory_order_acq_rel);
}

}  // namespace

Error publish_shared_error(const Segment& segment, const Error& error) {
  SharedError& shared_error = segment.header().shared_error;
  auto expected = SharedError::State::none;
  if (!shared_error.state.compare_exchange_strong(expected, SharedError::State::writing,
                                                  std::memory_order_acq_rel))
    return read_shared_error(segment).value_or(error);
  shared_error.status = error.status();
  set_text(shared_error.text, error.what());
  shared_error.state.store(SharedError::State::published, std::memory_order_release);
  notify_all_ranks(segment);
  return error;
}

Membership::Membership(Segment place, const PeerInfo& peer_info)
    : Roster(std::move(place)), rank_(peer_info.rank), liveness_socket_(open_local_socket(SOCK_DGRAM)) {
  Member& self = member(rank_);
  Presence expected = Presence::absent;
  if (!self.presence.compare_exchange_strong(expected, Presence::joining, std::memory_order_acq_rel) ||
      !bind_local(liveness_socket_, liveness_name(rank_)))
    throw repeated_rank(rank_, ranks());
  shutdown(liveness_socket_.get(), SHUT_RD);
  segment().rank_state(rank_).released.store(kRoundBeforeFirst, std::memory_order_relaxed);
  self.peer_info = peer_info;
  self.peer_info.host = segment().header().nonce;
  const MachineMap& machine = segment().header().machine;
  self.peer_info.caches = machine.caches;
  // A rank of a sub-communicator has come with those that it had in its parent.
  if (peer_info.world_rank == TUTTI_NO_RANK)
    self.peer_info.domains = machine.domains_of(peer_info.processors, rank_, ranks());

  self.presence.store(Presence::present, std::memory_order_release);
}

void Membership::announce() const {
  Header& header = segment().header();
  if (header.registered.fetch_add(1, std::memory_order_relaxed) >= kMaxLocalRanks)
    fail(TUTTI_INVALID_ARGUMENT, "more than {} ranks joined on one host; spread them over more hosts",
         kMaxLocalRanks);
  if (header.joined.fetch_add(1, std::memory_order_acq_rel) + 1 == ranks()) header.joining.notify();
}

void Membership::take_region() {
  map_regions();
  if (const MachineMap& machine = segment().header().machine;
      machine.has_several_nodes && machine.posed_processors == 0)
    prefer_node({reinterpret_cast<std::byte*>(&segment().region(rank_)), segment().region_bytes()},
                peer_info(rank_).domains[DomainKind::node]);
}

Membership::~Membership() {
  member(rank_).ended.store(true, std::memory_order_release);
  depart(member(rank_), Presence::destroyed);
}

void Membership::note_departure(int rank, Presence how, bool settled) const {
  const bool is_new = depart(member(rank), how);
  if (settled) member(rank).settled.store(true, std::memory_order_release);
  if (is_new && rank == rank_) notify_all_ranks(segment());
}

void Membership::leave(Presence how) const {
  if (how != Presence::aborted) member(rank_).ended.store(true, std::memory_order_release);
  note_departure(rank_, how, true);
}

void Membership::note_end(int rank) const {
  member(rank).ended.store(true, std::memory_order_release);
  depart(member(rank),
         member(rank).exiting.load(std::memory_order_acquire) ? Presence::exited : Presence::vanished);
  note_change();
}

void Membership::probe_peers_now() const {
  // The liveness socket doubles as the probe, so that a process that is out of descriptors can still look.
  for_each_rank_here(segment(), [this](int rank) {
    if (rank != rank_ && !(is_gone(rank) && has_ended(rank)) &&
        connect_local(liveness_socket_, liveness_name(rank)) == ECONNREFUSED)
      note_end(rank);
  });
}

bool Membership::watch(int rank) const {
  constexpr std::uint64_t kPings = 32;
  const std::uint64_t ping = segment().header().ping.load(std::memory_order_acquire);
  if (member(rank).watched_until.load(std::memory_order_acquire) > ping + kPings) return false;
  report(member(rank).watched_until, ping + 2 * kPings);
  return true;
}

std::string Membership::fate_with_cause(int rank) const {
  for (int other = 0; other < ranks() && !has_failed(rank); ++other)
    if (other != rank_ && has_failed(other)) return fmt::format("{}, and {}", fate(other), fate(rank));
  return fate(rank);
}

bool raise(Counter& counter, std::uint64_t value) {
  std::uint64_t present = counter.load(std::memory_order_acquire);
  while (present < value && !counter.compare_exchange_weak(present, value, std::memory_order_acq_rel)) {
  }
  return present < value;
}

void Membership::blame_while_absent(int rank) const {
  const auto calls_of = [&](int member) {
    return segment().rank_state(member).calls.load(std::memory_order_acquire);
  };
  // To enter the next call is not enough, since that one may fail.
  report(member(rank).blamed_until, std::max(calls_of(rank), calls_of(rank_)) + 2);
}

}  // namespace tutti::core
