#include "runtime/health.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// Shorter waits are routine, and a comparison reads lines of every peer.
constexpr Seconds kSuspiciousWait{0.1};

// Grows with every post and release of the rank.
std::uint64_t position_of(const Board& board) {
  const std::uint64_t round = board.released.load(std::memory_order_acquire) + 1;
  return std::max(round << kStageBits, board.flags[round % kFlagDepth].stamp.load(std::memory_order_acquire));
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

Error Health::remember(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (!error_) {
    error_ = error;
    log_.write(LogLevel::warn, "{}: {}", status_name(error.status()), error.what());
  }
  return *error_;
}

void Health::raise() {
  if (membership_.inherited())
    core::fail(TUTTI_INVALID_ARGUMENT,
               "the communicator belongs to the parent of this forked process; make a new one");
  throw remember(
      read_verdict(membership_.segment()).value_or(Error(TUTTI_ABORTED, "the communicator was aborted")));
}

void Health::fail(const Error& error) {
  const int rank = membership_.rank();
  Error shared = error;
  if (error.status() == TUTTI_ABORTED) shared = {TUTTI_PEER_LOST, membership_.fate(rank)};
  if (error.status() > TUTTI_ABORTED)
    shared = {error.status(), fmt::format("{} failed: {}", membership_.name(rank), error.what())};
  throw remember(publish_verdict(membership_.segment(), shared));
}

void Health::abort() {
  if (membership_.inherited()) return;
  remember({TUTTI_ABORTED, "the communicator was aborted"});
  membership_.leave(Presence::aborted);
  aborted_.store(true, std::memory_order_relaxed);
}

void Health::audit() {
  if (const auto mismatch = calls_.find_mismatch()) fail(*mismatch);
}

void Health::audit_last_calls() {
  if (membership_.inherited()) return;
  if (const std::lock_guard lock(mutex_); error_) return;
  if (const auto verdict = read_verdict(membership_.segment());
      verdict && verdict->status() == TUTTI_MISMATCH)
    raise();
  if (const auto mismatch = calls_.find_mismatch()) {
    publish_verdict(membership_.segment(), *mismatch);
    throw remember(*mismatch);
  }
}

void Health::inspect(Seconds stalled) {
  check();
  membership_.patrol();
  if (stalled > timeout_ || (stalled > kSuspiciousWait && audits_.is_due())) audit();
}

void Health::examine() {
  check();
  membership_.patrol();
  audit();
  for (int peer = 0; peer < membership_.segment().ranks(); ++peer)
    if (membership_.has_failed(peer))
      fail({TUTTI_PEER_LOST,
            fmt::format("{}; its last call was {}", membership_.fate(peer), calls_.latest_call_of(peer))});
}

void Health::inspect_collective(Seconds stalled, std::uint64_t round, int blocker) {
  inspect(stalled);
  const Segment& segment = membership_.segment();
  const int rank = membership_.rank();
  // A rank that left after finishing its part of this round has done no harm to it.
  for (int peer = 0; peer < segment.ranks(); ++peer) {
    if (!membership_.is_gone(peer) || segment.board(peer).released.load(std::memory_order_acquire) >= round)
      continue;
    check();
    audit();
    fail({TUTTI_PEER_LOST,
          fmt::format("{} while rank {} needed it for {}; its last call was {}", membership_.fate(peer), rank,
                      calls_.latest_call_of(rank), calls_.latest_call_of(peer))});
  }
  if (stalled > timeout_)
    fail({TUTTI_TIMEOUT, fmt::format("rank {} has waited {} s (TUTTI_TIMEOUT) in {}: {}", rank,
                                     timeout_.count(), calls_.latest_call_of(rank), blame(blocker))});
}

// The rank that this one waits for may itself be waiting, so blame those that are furthest behind.
std::string Health::blame(int blocker) const {
  const Segment& segment = membership_.segment();
  const int rank = membership_.rank();
  const auto name = [&](const std::vector<int>& ranks) {
    return ranks.size() == 1 ? membership_.name(ranks[0]) : name_ranks(ranks);
  };

  const auto late = hindmost_peers(rank, segment.ranks(), [&](int peer) { return calls_.calls_of(peer); });
  if (calls_.calls_of(late[0]) < calls_.calls_of(rank))
    return fmt::format("{} did not enter it (last call: {})", name(late), calls_.latest_call_of(late[0]));
  auto stuck =
      hindmost_peers(rank, segment.ranks(), [&](int peer) { return position_of(segment.board(peer)); });
  if (std::ranges::find(stuck, blocker) != stuck.end()) stuck = {blocker};
  return fmt::format("{} entered it but stopped making progress", name(stuck));
}

}  // namespace tutti::core
