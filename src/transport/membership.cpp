#include "transport/membership.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <set>
#include <thread>

#include "transport/local_socket.hpp"

namespace tutti::core {
namespace {

constexpr std::chrono::milliseconds kLongestVerdictWriting{500};

// Guarded by process_mutex(). Never destroyed: threads may still use it while the process exits.
std::set<const Membership*>& live_memberships() {
  static auto* const memberships = new std::set<const Membership*>;
  return *memberships;
}

void ring_all(const Segment& segment) {
  segment.header().gathering.ring();
  for (int rank = 0; rank < segment.ranks(); ++rank) {
    segment.board(rank).posted.ring();
    segment.board(rank).mail.ring();
  }
}

void depart(Member& member, Presence how) {
  Presence expected = Presence::present;
  member.presence.compare_exchange_strong(expected, how, std::memory_order_acq_rel);
}

}  // namespace

Error publish_verdict(const Segment& segment, const Error& error) {
  Verdict& verdict = segment.header().verdict;
  auto expected = Verdict::State::none;
  if (!verdict.state.compare_exchange_strong(expected, Verdict::State::writing, std::memory_order_acq_rel))
    return read_verdict(segment).value_or(error);
  verdict.status = error.status();
  std::string_view(error.what()).copy(verdict.text.data(), verdict.text.size() - 1);
  verdict.state.store(Verdict::State::published, std::memory_order_release);
  ring_all(segment);
  return error;
}

std::optional<Error> read_verdict(const Segment& segment) {
  const Verdict& verdict = segment.header().verdict;
  for (const auto start = Clock::now();; std::this_thread::yield()) {
    const Verdict::State state = verdict.state.load(std::memory_order_acquire);
    if (state == Verdict::State::none) return std::nullopt;
    if (state == Verdict::State::published) return Error(verdict.status, verdict.text.data());
    if (Clock::now() - start > kLongestVerdictWriting)
      return Error(TUTTI_PEER_LOST, "a rank failed, and stopped before it could say why");
  }
}

Membership::Membership(Segment segment, int rank)
    : segment_(std::move(segment)), rank_(rank), lifeline_(open_local_socket(SOCK_DGRAM)) {
  Member& self = member(rank);
  Presence expected = Presence::absent;
  if (!self.presence.compare_exchange_strong(expected, Presence::joining, std::memory_order_acq_rel) ||
      !bind_local(lifeline_, lifeline_name(rank)))
    fail(TUTTI_MISMATCH, "two callers joined as rank {}; give each rank from 0 to {} to exactly one", rank,
         segment_.ranks() - 1);
  shutdown(lifeline_.get(), SHUT_RD);
  self.pid = getpid();
  self.processor_quota = processor_quota();
  self.processors = allowed_processors();

  [[maybe_unused]] static const int hooked = std::atexit(note_exit);
  {
    const std::lock_guard lock(process_mutex());
    live_memberships().insert(this);
  }
  self.presence.store(Presence::present, std::memory_order_release);
  if (segment_.header().joined.fetch_add(1, std::memory_order_acq_rel) + 1 == segment_.ranks())
    segment_.header().gathering.ring();
}

Membership::~Membership() {
  if (!inherited()) depart(member(rank_), Presence::destroyed);
  const std::lock_guard lock(process_mutex());
  live_memberships().erase(this);
}

void Membership::note_exit() {
  const std::lock_guard lock(process_mutex());
  for (const Membership* membership : live_memberships())
    if (!membership->inherited())
      membership->member(membership->rank_).exiting.store(true, std::memory_order_release);
}

Topology Membership::topology() const {
  const Header& header = segment_.header();
  cpu_set_t everyone{};
  double quota = segment_.ranks();
  for (int rank = 0; rank < segment_.ranks(); ++rank) {
    CPU_OR(&everyone, &everyone, &member(rank).processors);
    quota = std::min(quota, std::ceil(member(rank).processor_quota));
  }
  return {segment_.ranks(), std::min(CPU_COUNT(&everyone), static_cast<int>(quota)), header.caches,
          header.charter.staging_bytes};
}

void Membership::leave(Presence how) const {
  depart(member(rank_), how);
  ring_all(segment_);
}

void Membership::patrol() const {
  if (!segment_.header().patrols.is_due()) return;
  // The lifeline doubles as the probe, so that a process that is out of descriptors can still look.
  for (int rank = 0; rank < segment_.ranks(); ++rank) {
    if (rank == rank_ || presence(rank) != Presence::present) continue;
    if (connect_local(lifeline_, lifeline_name(rank)) != ECONNREFUSED) continue;
    depart(member(rank),
           member(rank).exiting.load(std::memory_order_acquire) ? Presence::exited : Presence::vanished);
  }
}

std::string Membership::name(int rank) const {
  return fmt::format("rank {} (pid {})", rank, member(rank).pid);
}

std::string Membership::fate(int rank) const {
  switch (presence(rank)) {
    case Presence::destroyed: return name(rank) + " destroyed its communicator";
    case Presence::aborted: return name(rank) + " aborted its communicator";
    case Presence::exited: return name(rank) + " exited";
    default: return name(rank) + " was killed or crashed";
  }
}

}  // namespace tutti::core
