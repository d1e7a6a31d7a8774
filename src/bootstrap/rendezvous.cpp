#include "bootstrap/rendezvous.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/interruption.hpp"
#include "bootstrap/join.hpp"
#include "bootstrap/withdrawal.hpp"
#include "shm/fd_passing.hpp"

namespace tutti::core {
namespace {

Segment find_segment(const Secret& secret, const SharedConfig& config, Seconds timeout,
                     const std::function<Descriptor()>& make_file, std::unique_ptr<FileOffer>& offer,
                     const std::function<void(int)>& note_wait = {}) {
  Stopwatch stopwatch;
  const auto inspect = [&, check = interrupt_check](int pid) {
    const Seconds waited = stopwatch.elapsed();
    if (waited > kLongestNap && check.asks_to_stop()) throw interrupted_while_joining(config.author);
    if (note_wait && pid != 0) note_wait(pid);
    if (waited > timeout)
      fail(TUTTI_TIMEOUT, "the rank that came first{} has not answered rank {} for {} s",
           pid == 0 ? "" : fmt::format(" (pid {})", pid), config.author, timeout.count());
  };
  std::optional<Segment> segment;
  const auto make_or_fetch = [&] {
    offer = FileOffer::open(secret, make_file);
    if (offer)
      segment.emplace(offer->file());
    else if (const Descriptor file = fetch_file(secret, inspect))
      segment.emplace(file);
    // A complete segment belongs to an earlier use of this id, and its offer is about to close.
    if (segment && !offer && segment->is_complete()) segment.reset();
    if (!segment) inspect(0);
    return segment.has_value();
  };
  wait_until(make_or_fetch, Seconds::max());
  return *segment;
}

RankResources register_rank(const Segment& segment, const JoinRequest& join_request,
                            const Settings& settings) {
  PeerInfo peer_info = describe_self(join_request.rank, settings);
  if (!join_request.world_ranks.empty()) peer_info.world_rank = join_request.world_ranks[join_request.rank];
  peer_info.share_of_processor = join_request.share_of_processor;
  peer_info.domains = join_request.domains;
  peer_info.most_threads = std::min<int>(peer_info.most_threads, join_request.most_threads);
  return RankResources(std::make_unique<Membership>(segment, peer_info));
}

void get_ready(RankResources& resources, const UniqueId& unique_id, const Settings& settings) {
  if (!settings.transport.shares_memory)
    resources.network = std::make_unique<Network>(*resources.membership, unique_id.secret,
                                                  unique_id.listen_spec(settings), settings);
  resources.membership->announce();
}

// Until its links to other hosts are up, a rank could leave without their hearing of it.
class OverlayStart final : public Operation {
 public:
  OverlayStart(const RankResources& resources, Seconds timeout, const std::function<void(int)>& note_wait)
      : membership_(*resources.membership),
        network_(*resources.network),
        overlay_(resources.network->start_overlay(resources.topology.cluster)),
        timeout_(timeout),
        note_wait_(note_wait) {}

  // A failure of ranks that are already at work is for this rank's first call to report.
  Progress progress() override {
    return overlay_.unmet() && !read_shared_error(membership_.segment()) ? Progress::blocked : Progress::done;
  }
  Futex* futex() override { return &overlay_.futex(); }
  bool crowded() const override { return true; }

  void inspect(Seconds stalled) override {
    if (const auto trouble = network_.trouble()) throw publish_shared_error(membership_.segment(), *trouble);
    const auto unreached = overlay_.unmet();
    if (unreached && note_wait_) note_wait_(unreached->rank);
    if (!unreached || (stalled < timeout_ && (unreached->fault.empty() || stalled < kPropagationTime)))
      return;
    if (network_.differs_in_tls_from(unreached->rank))
      throw publish_shared_error(
          membership_.segment(),
          {TUTTI_MISMATCH, fmt::format("rank {} and {} do not accept each other ({})", membership_.rank(),
                                       membership_.name(unreached->rank), unreached->fault)});
    const Error error(unreached->fault.empty() ? TUTTI_TIMEOUT : TUTTI_PEER_LOST,
                      fmt::format("{} has joined, but rank {} cannot reach it ({}); if it is running, check "
                                  "the firewall, or choose an interface with TUTTI_SOCKET_IFNAME",
                                  membership_.name(unreached->rank), membership_.rank(),
                                  unreached->fault.empty() ? "no answer" : unreached->fault));
    throw publish_shared_error(membership_.segment(), error);
  }

 private:
  const Membership& membership_;
  Network& network_;
  Overlay& overlay_;
  Seconds timeout_;
  const std::function<void(int)>& note_wait_;
};

void connect_hosts(RankResources& resources, const Settings& settings,
                   const std::function<void(int)>& note_wait = {}) {
  std::vector<const PeerInfo*> peer_infos(resources.membership->segment().ranks());
  for (int rank = 0; rank < std::ssize(peer_infos); ++rank)
    peer_infos[rank] = &resources.membership->peer_info(rank);
  resources.topology = topology_of(peer_infos, settings);
  const int rank = resources.membership->rank();
  resources.thread_pool = ThreadPool::on(peer_infos[rank]->processors, threads_of(peer_infos)[rank]);
  resources.membership->take_region();
  if (!resources.topology.networked()) return resources.network.reset();
  OverlayStart overlay_start(resources, settings.connect_timeout, note_wait);
  drive(overlay_start);
}

// Latecomers would otherwise wait in a new segment, and miss all the ranks that have given up. If they have
// made it already, the shared error is carried there.
std::unique_ptr<FileOffer> replace_leader(const Secret& secret, const SharedConfig& config,
                                          const Segment& segment, const Error& shared_error) try {
  const auto copy_file = [&] {
    return Descriptor::open("copy a descriptor",
                            [&] { return fcntl(segment.file().get(), F_DUPFD_CLOEXEC, 0); });
  };
  std::unique_ptr<FileOffer> offer;
  publish_shared_error(find_segment(secret, config, kGraceForLatecomers, copy_file, offer), shared_error);
  return offer;
} catch (const Error&) {
  return nullptr;
}

Error with_rank(const Error& error, int rank) {
  if (error.status() != TUTTI_SYSTEM_ERROR) return error;
  return {error.status(), fmt::format("rank {} (pid {}) failed: {}", rank, getpid(), error.what())};
}

// Where the error of a failed start-up lies.
enum class ErrorReach : std::uint8_t { nowhere, in_its_segment_alone, known_to_all };

RankResources gather(const JoinRequest& join_request, const Settings& settings, ErrorReach& reach) {
  const SharedConfig config = SharedConfig::of(join_request.rank, join_request.ranks, settings);
  if (settings.tls.mode == TlsMode::secret && join_request.unique_id.meeting_place.can_be_guessed)
    fail(TUTTI_INVALID_ARGUMENT,
         "TUTTI_TLS is 'secret', but this job's secret could be guessed, since no launcher has passed a "
         "random "
         "one; give all ranks one long random TUTTI_TOKEN, or use certificates");
  // An interface that does not exist is refused even if, as it turns out, the network is not needed.
  if (join_request.unique_id.meeting_place.keeper != MeetingPlace::Keeper::nobody)
    join_request.unique_id.listen_spec(settings);

  std::unique_ptr<FileOffer> offer;
  const Secret secret = join_request.unique_id.secret_of_host(settings);
  const Segment segment = find_segment(
      secret, config, settings.connect_timeout, [&] { return Segment::create(config); }, offer,
      join_request.note_wait_for_leader);
  segment.header().arrived.fetch_add(1, std::memory_order_relaxed);
  Join joining(segment, join_request, settings, offer.get());
  // It outlasts the shared error, lest peers take this rank's leaving for the cause.
  std::optional<RankResources> resources;
  try {
    if (const auto shared_error = read_shared_error(segment)) throw Error(*shared_error);
    config.require_same(segment.header().config);
    resources.emplace(register_rank(segment, join_request, settings));
    // Only now can those who get the segment tell whether its leader dies.
    if (offer) offer->start();
    get_ready(*resources, join_request.unique_id, settings);
    joining.complete(*resources);
    return std::move(*resources);
  } catch (...) {
    const Error error = publish_shared_error(segment, with_rank(current_error(), join_request.rank));
    if (!offer && error.status() == TUTTI_PEER_LOST && resources &&
        resources->membership->is_gone(segment.header().config.author) &&
        segment.header().arrived.load(std::memory_order_relaxed) < segment.ranks())
      offer = replace_leader(secret, config, segment, error);
    if (offer) offer->start();
    reach = joining.linger(error, offer.get()) ? ErrorReach::known_to_all : ErrorReach::in_its_segment_alone;
    throw Error(error);
  }
}

RankResources gather_or_withdraw(const JoinRequest& join_request, const Settings& settings) {
  ErrorReach reach = ErrorReach::nowhere;
  try {
    return gather(join_request, settings, reach);
  } catch (const OfferOfAnotherUser&) {
    // To withdraw would end the other user's job.
    throw;
  } catch (...) {
    const Error error =
        reach == ErrorReach::nowhere ? with_rank(current_error(), join_request.rank) : current_error();
    if (error.status() == TUTTI_SYSTEM_ERROR && reach != ErrorReach::known_to_all && join_request.ranks > 1)
      withdraw(join_request, settings, error);
    throw Error(error);
  }
}

}  // namespace

RankResources join(const JoinRequest& join_request, const Settings& settings) {
  RankResources resources = gather_or_withdraw(join_request, settings);
  try {
    connect_hosts(resources, settings, join_request.note_wait_for_link);
  } catch (...) {
    // Some peers may have their communicators by now, and their first call is to say why this rank is gone.
    throw publish_shared_error(resources.membership->segment(),
                               with_rank(current_error(), join_request.rank));
  }
  return resources;
}

std::vector<RankResources> join_all(const UniqueId& unique_id, int ranks, const Settings& settings) {
  const Segment segment(Segment::create(SharedConfig::of(0, ranks, settings)));
  std::vector<RankResources> all_resources;
  all_resources.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    get_ready(all_resources.emplace_back(register_rank(segment, {unique_id, rank, ranks}, settings)),
              unique_id, settings);
  for (RankResources& resources : all_resources) connect_hosts(resources, settings);
  return all_resources;
}

}  // namespace tutti::core
