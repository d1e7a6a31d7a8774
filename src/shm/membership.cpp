#include "shm/membership.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <set>

#include "base/text.hpp"
#include "net/local_socket.hpp"

namespace tutti::core {
namespace {

// Guarded by process_mutex().
std::set<const Membership*>& live_memberships() { return immortal<std::set<const Membership*>>(); }

void ring_all(const Segment& segment) {
  segment.header().gathering.ring();
  for (int rank = 0; rank < segment.ranks(); ++rank) {
    // The board of a rank that is not here would be touched for nothing.
    const Member& member = segment.header().members[rank];
    if (member.presence.load(std::memory_order_acquire) < Presence::present ||
        member.card.host != segment.header().nonce)
      continue;
    segment.board(rank).posted.ring();
    segment.board(rank).mail.ring();
  }
}

bool depart(Member& member, Presence how) {
  Presence expected = Presence::present;
  return member.presence.compare_exchange_strong(expected, how, std::memory_order_acq_rel);
}

}  // namespace

Error publish_verdict(const Segment& segment, const Error& error) {
  Verdict& verdict = segment.header().verdict;
  auto expected = Verdict::State::none;
  if (!verdict.state.compare_exchange_strong(expected, Verdict::State::writing, std::memory_order_acq_rel))
    return read_verdict(segment).value_or(error);
  verdict.status = error.status();
  set_text(verdict.text, error.what());
  verdict.state.store(Verdict::State::published, std::memory_order_release);
  ring_all(segment);
  return error;
}

Membership::Membership(Segment place, const Card& card)
    : Roster(std::move(place)), rank_(card.rank), lifeline_(open_local_socket(SOCK_DGRAM)) {
  Member& self = member(rank_);
  Presence expected = Presence::absent;
  if (!self.presence.compare_exchange_strong(expected, Presence::joining, std::memory_order_acq_rel) ||
      !bind_local(lifeline_, lifeline_name(rank_)))
    throw repeated_rank(rank_, ranks());
  shutdown(lifeline_.get(), SHUT_RD);
  segment().board(rank_).released.store(kRoundBeforeFirst, std::memory_order_relaxed);
  self.card = card;
  self.card.host = segment().header().nonce;
  self.card.caches = segment().header().caches;

  [[maybe_unused]] static const int hooked = std::atexit(note_exit);
  {
    const std::lock_guard lock(process_mutex());
    live_memberships().insert(this);
  }
  self.presence.store(Presence::present, std::memory_order_release);
}

void Membership::announce() const {
  Header& header = segment().header();
  if (header.seated.fetch_add(1, std::memory_order_relaxed) >= kMaxLocalRanks)
    fail(TUTTI_INVALID_ARGUMENT, "more than {} ranks joined on one host; spread them over more hosts",
         kMaxLocalRanks);
  if (header.joined.fetch_add(1, std::memory_order_acq_rel) + 1 == ranks()) header.gathering.ring();
}

Membership::~Membership() {
  member(rank_).ended.store(true, std::memory_order_release);
  depart(member(rank_), Presence::destroyed);
  const std::lock_guard lock(process_mutex());
  live_memberships().erase(this);
}

void Membership::note_exit() {
  const std::lock_guard lock(process_mutex());
  for (const Membership* membership : live_memberships())
    if (!membership->inherited())
      membership->member(membership->rank_).exiting.store(true, std::memory_order_release);
}

void Membership::note_departure(int rank, Presence how, bool settled) const {
  const bool is_news = depart(member(rank), how);
  if (settled) member(rank).settled.store(true, std::memory_order_release);
  if (is_news && rank == rank_) ring_all(segment());
}

void Membership::leave(Presence how) const {
  if (how != Presence::aborted) member(rank_).ended.store(true, std::memory_order_release);
  note_departure(rank_, how, true);
}

void Membership::note_end(int rank) const {
  member(rank).ended.store(true, std::memory_order_release);
  depart(member(rank),
         member(rank).exiting.load(std::memory_order_acquire) ? Presence::exited : Presence::vanished);
}

void Membership::patrol_now() const {
  // The lifeline doubles as the probe, so that a process that is out of descriptors can still look.
  for (int rank = 0; rank < ranks(); ++rank) {
    if (rank == rank_ || presence(rank) < Presence::present || is_elsewhere(rank)) continue;
    if (is_gone(rank) && has_ended(rank)) continue;
    if (connect_local(lifeline_, lifeline_name(rank)) == ECONNREFUSED) note_end(rank);
  }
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
    return segment().board(member).calls.load(std::memory_order_acquire);
  };
  // To enter the next call is not enough, since that one may fail.
  raise(member(rank).blamed_until, std::max(calls_of(rank), calls_of(rank_)) + 2);
}

}  // namespace tutti::core
