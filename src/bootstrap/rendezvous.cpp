#include "bootstrap/rendezvous.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "base/interruption.hpp"
#include "base/text.hpp"
#include "bootstrap/join.hpp"
#include "bootstrap/withdrawal.hpp"
#include "shm/fd_passing.hpp"

namespace tutti::core {
namespace {

constexpr Seconds kRetryInterval{0.0002};

Segment find_segment(const Secret& secret, const Charter& charter, Seconds timeout,
                     const std::function<Descriptor()>& make_file, std::unique_ptr<FileOffer>& offer) {
  Stopwatch stopwatch;
  const auto inspect = [&](int pid) {
    const Seconds waited = stopwatch.elapsed();
    if (waited > kLongestNap && interrupt_check.asks_to_stop())
      throw interrupted_while_joining(charter.author);
    if (waited > timeout)
      fail(TUTTI_TIMEOUT, "the rank that came first{} has not answered rank {} for {} s",
           pid == 0 ? "" : fmt::format(" (pid {})", pid), charter.author, timeout.count());
  };
  for (Seconds pause = kRetryInterval;; pause = std::min(2 * pause, kLongestNap)) {
    offer = FileOffer::open(secret, make_file);
    if (offer) return Segment(offer->file());
    if (const Descriptor file = fetch_file(secret, inspect)) {
      // A complete segment belongs to an earlier use of this id, and its offer is about to close.
      if (Segment segment(file); !segment.is_complete()) return segment;
    }
    inspect(0);
    std::this_thread::sleep_for(pause);
  }
}

Seat take_seat(const Segment& segment, const Application& application, const Settings& settings) {
  Card card = describe_self(application.rank, settings);
  if (!application.world_ranks.empty()) card.world_rank = application.world_ranks[application.rank];
  card.share_of_processor = application.share_of_processor;
  return Seat(std::make_unique<Membership>(segment, card));
}

void get_ready(Seat& seat, const Invitation& invitation, const Settings& settings) {
  if (!settings.transport.shares_memory)
    seat.network = std::make_unique<Network>(*seat.membership, invitation.secret,
                                             invitation.frontage(settings), settings);
  seat.membership->announce();
}

// Until its links to other hosts are up, a rank could leave without their hearing of it.
class Introductions final : public Operation {
 public:
  Introductions(const Seat& seat, Seconds timeout)
      : membership_(*seat.membership),
        network_(*seat.network),
        gossip_(seat.network->start_gossip(seat.topology.cluster)),
        timeout_(timeout) {}

  // A failure of ranks that are already at work is for this rank's first call to report.
  Progress progress() override {
    return gossip_.unmet() && !read_verdict(membership_.segment()) ? Progress::blocked : Progress::done;
  }
  Bell* bell() override { return &gossip_.bell(); }
  bool crowded() const override { return true; }

  void inspect(Seconds stalled) override {
    if (const auto trouble = network_.trouble()) throw publish_verdict(membership_.segment(), *trouble);
    const auto stranger = gossip_.unmet();
    if (!stranger || (stalled < timeout_ && (stranger->fault.empty() || stalled < kTimeForNews))) return;
    const Error error(stranger->fault.empty() ? TUTTI_TIMEOUT : TUTTI_PEER_LOST,
                      fmt::format("{} has joined, but rank {} cannot reach it ({}); if it is running, check "
                                  "the firewall, or choose an interface with TUTTI_SOCKET_IFNAME",
                                  membership_.name(stranger->rank), membership_.rank(),
                                  stranger->fault.empty() ? "no answer" : stranger->fault));
    throw publish_verdict(membership_.segment(), error);
  }

 private:
  const Membership& membership_;
  const Network& network_;
  Gossip& gossip_;
  Seconds timeout_;
};

void settle_in(Seat& seat, const Settings& settings) {
  std::vector<const Card*> cards(seat.membership->segment().ranks());
  for (int rank = 0; rank < std::ssize(cards); ++rank) cards[rank] = &seat.membership->card(rank);
  seat.topology = topology_of(cards, settings);
  if (!seat.topology.networked()) return seat.network.reset();
  for (const Card* card : cards)
    if (card->provider != cards.front()->provider)
      fail(TUTTI_MISMATCH,
           "libfabric chose '{}' on rank 0 but '{}' on rank {}; set FI_PROVIDER alike on all ranks",
           text_in(cards.front()->provider), text_in(card->provider), card->rank);
  Introductions introductions(seat, settings.connect_timeout);
  drive(introductions);
}

// Latecomers would otherwise wait in a new segment, and miss all the ranks that have given up. If they have
// made it already, the verdict is carried there.
std::unique_ptr<FileOffer> stand_in_for_founder(const Secret& secret, const Charter& charter,
                                                const Segment& segment, const Error& verdict) try {
  const auto copy_file = [&] {
    return Descriptor::open("copy a descriptor",
                            [&] { return fcntl(segment.file().get(), F_DUPFD_CLOEXEC, 0); });
  };
  std::unique_ptr<FileOffer> offer;
  publish_verdict(find_segment(secret, charter, kGraceForLatecomers, copy_file, offer), verdict);
  return offer;
} catch (const Error&) {
  return nullptr;
}

Error with_rank(const Error& error, int rank) {
  if (error.status() != TUTTI_SYSTEM_ERROR) return error;
  return {error.status(), fmt::format("rank {} (pid {}) failed: {}", rank, getpid(), error.what())};
}

// Where the error of a failed start-up lies.
enum class Publicity : std::uint8_t { nowhere, in_its_segment_alone, known_to_all };

Seat gather(const Application& application, const Settings& settings, Publicity& publicity) {
  const Charter charter = Charter::of(application.rank, application.ranks, settings);
  // An interface that does not exist is refused even if, as it turns out, the network is not needed.
  if (application.invitation.venue.keeper != Venue::Keeper::nobody) application.invitation.frontage(settings);

  std::unique_ptr<FileOffer> offer;
  const Secret secret = application.invitation.secret_of_host(settings);
  const Segment segment = find_segment(
      secret, charter, settings.connect_timeout, [&] { return Segment::create(charter); }, offer);
  segment.header().arrived.fetch_add(1, std::memory_order_relaxed);
  Gathering gathering(segment, application, settings, offer.get());
  // It outlasts the verdict, lest peers take this rank's leaving for the cause.
  std::optional<Seat> seat;
  try {
    if (const auto verdict = read_verdict(segment)) throw Error(*verdict);
    charter.require_same(segment.header().charter);
    seat.emplace(take_seat(segment, application, settings));
    // Only now can those who get the segment tell whether its founder dies.
    if (offer) offer->start();
    get_ready(*seat, application.invitation, settings);
    gathering.complete(*seat);
    return std::move(*seat);
  } catch (...) {
    const Error error = publish_verdict(segment, with_rank(current_error(), application.rank));
    if (!offer && error.status() == TUTTI_PEER_LOST && seat &&
        seat->membership->is_gone(segment.header().charter.author) &&
        segment.header().arrived.load(std::memory_order_relaxed) < segment.ranks())
      offer = stand_in_for_founder(secret, charter, segment, error);
    if (offer) offer->start();
    publicity =
        gathering.linger(error, offer.get()) ? Publicity::known_to_all : Publicity::in_its_segment_alone;
    throw Error(error);
  }
}

Seat gather_or_withdraw(const Application& application, const Settings& settings) {
  Publicity publicity = Publicity::nowhere;
  try {
    return gather(application, settings, publicity);
  } catch (...) {
    const Error error =
        publicity == Publicity::nowhere ? with_rank(current_error(), application.rank) : current_error();
    if (error.status() == TUTTI_SYSTEM_ERROR && publicity != Publicity::known_to_all && application.ranks > 1)
      withdraw(application, settings, error);
    throw Error(error);
  }
}

}  // namespace

Seat join(const Application& application, const Settings& settings) {
  Seat seat = gather_or_withdraw(application, settings);
  try {
    settle_in(seat, settings);
  } catch (...) {
    // Some peers may have their communicators by now, and their first call is to say why this rank is gone.
    throw publish_verdict(seat.membership->segment(), with_rank(current_error(), application.rank));
  }
  return seat;
}

std::vector<Seat> join_all(const Invitation& invitation, int ranks, const Settings& settings) {
  const Segment segment(Segment::create(Charter::of(0, ranks, settings)));
  std::vector<Seat> seats;
  seats.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    get_ready(seats.emplace_back(take_seat(segment, {invitation, rank, ranks}, settings)), invitation,
              settings);
  for (Seat& seat : seats) settle_in(seat, settings);
  return seats;
}

}  // namespace tutti::core
