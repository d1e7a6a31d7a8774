#include "transport/rendezvous.hpp"

#include <thread>

#include "base/text.hpp"
#include "base/wait.hpp"
#include "transport/handover.hpp"

namespace tutti::core {
namespace {

constexpr Seconds kRetryInterval{0.0002};
// After a failure the founder stays this long, so that ranks on their way learn the reason.
constexpr Seconds kGraceForLatecomers{0.5};

Charter charter_for(int ranks, const Settings& settings) {
  if (ranks < 1 || ranks > kMaxRanks)
    fail(TUTTI_INVALID_ARGUMENT, "the size is {}; a communicator has 1 to {} ranks", ranks, kMaxRanks);
  return {ranks, settings.staging_bytes, Secret::from_text(settings.algorithm).sign("algorithm")};
}

void require_same_charter(const Header& header, const Charter& own, int rank) {
  const Charter& founders = header.charter;
  if (own.ranks != founders.ranks)
    fail(TUTTI_MISMATCH, "rank {} joined with size {} but rank {} with size {}", rank, own.ranks,
         header.founder, founders.ranks);
  if (own.staging_bytes != founders.staging_bytes)
    fail(TUTTI_MISMATCH, "rank {} has TUTTI_BUFFSIZE {} but rank {} has {}; set it alike on all ranks", rank,
         own.staging_bytes, header.founder, founders.staging_bytes);
  if (own.algorithm_hash != founders.algorithm_hash)
    fail(TUTTI_MISMATCH, "rank {} and rank {} differ in TUTTI_ALGO; set it alike on all ranks", rank,
         header.founder);
}

bool is_complete(const Segment& segment) {
  return segment.header().joined.load(std::memory_order_acquire) == segment.ranks();
}

class Gathering final : public Operation {
 public:
  Gathering(const Membership& membership, Seconds timeout) : membership_(membership), timeout_(timeout) {}

  Progress progress() override {
    return is_complete(membership_.segment()) ? Progress::done : Progress::blocked;
  }
  Bell* bell() override { return &membership_.segment().header().gathering; }
  bool crowded() const override { return true; }

  void inspect(Seconds stalled) override {
    const Segment& segment = membership_.segment();
    membership_.patrol();
    std::optional<Error> error = read_verdict(segment);
    std::vector<int> missing;
    for (int rank = 0; rank < segment.ranks() && !error; ++rank) {
      if (membership_.is_gone(rank))
        error.emplace(TUTTI_PEER_LOST, membership_.fate(rank) + " while the communicator was being made");
      if (membership_.presence(rank) < Presence::present) missing.push_back(rank);
    }
    if (!error && stalled > timeout_ && !missing.empty())
      error.emplace(
          TUTTI_TIMEOUT,
          fmt::format("{} of {} did not join within {} s; all ranks need the same id, user, host and "
                      "network namespace",
                      name_ranks(missing), segment.ranks(), timeout_.count()));
    // The last rank may have joined, worked and left since this rank last looked.
    if (error && !is_complete(segment)) throw Error(*error);
  }

 private:
  const Membership& membership_;
  Seconds timeout_;
};

Segment find_segment(const Secret& secret, const Charter& charter, int rank, Seconds timeout,
                     std::unique_ptr<FileOffer>& offer) {
  const auto inspect = [&, start = Clock::now()] {
    if (Clock::now() - start > timeout)
      fail(TUTTI_TIMEOUT, "the rank that came first has not answered rank {} for {} s", rank,
           timeout.count());
  };
  for (Seconds pause = kRetryInterval;; pause = std::min(2 * pause, kLongestNap)) {
    offer = FileOffer::open(secret, [&] { return Segment::create(charter, rank); });
    if (offer) return Segment(offer->file());
    if (const Descriptor file = fetch_file(secret, inspect)) {
      // A complete segment belongs to an earlier use of this id, and its offer is about to close.
      if (Segment segment(file); !is_complete(segment)) return segment;
    }
    inspect();
    std::this_thread::sleep_for(pause);
  }
}

void await_latecomers(const Segment& segment) {
  const auto start = Clock::now();
  while (segment.header().arrived.load(std::memory_order_relaxed) < segment.ranks() &&
         Clock::now() - start < kGraceForLatecomers)
    std::this_thread::sleep_for(kLongestNap / 10);
}

}  // namespace

std::unique_ptr<Membership> join(const Secret& secret, int rank, int ranks, const Settings& settings) {
  const Charter charter = charter_for(ranks, settings);
  if (rank < 0 || rank >= ranks)
    fail(TUTTI_INVALID_ARGUMENT, "the rank is {}; with size {} it must be 0 to {}", rank, ranks, ranks - 1);

  std::unique_ptr<FileOffer> offer;
  const Segment segment = find_segment(secret, charter, rank, settings.timeout, offer);
  segment.header().arrived.fetch_add(1, std::memory_order_relaxed);
  std::unique_ptr<Membership> membership;
  try {
    if (const auto verdict = read_verdict(segment)) throw Error(*verdict);
    require_same_charter(segment.header(), charter, rank);
    membership = std::make_unique<Membership>(segment, rank);
    Gathering gathering(*membership, settings.timeout);
    drive(gathering);
    return membership;
  } catch (...) {
    const Error error = publish_verdict(segment, current_error());
    if (offer && error.status() != TUTTI_TIMEOUT) await_latecomers(segment);
    throw Error(error);
  }
}

std::vector<std::unique_ptr<Membership>> join_all(int ranks, const Settings& settings) {
  const Segment segment(Segment::create(charter_for(ranks, settings), 0));
  std::vector<std::unique_ptr<Membership>> memberships;
  memberships.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) memberships.push_back(std::make_unique<Membership>(segment, rank));
  return memberships;
}

}  // namespace tutti::core
