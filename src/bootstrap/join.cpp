#include "bootstrap/join.hpp"

#include <algorithm>
#include <thread>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// The ranks of a job on one host have usually all come by then.
constexpr Seconds kTimeForNeighbours{0.02};
constexpr std::chrono::seconds kBetweenAttempts{1};
// The founder knows more about a timeout, so the others leave it the first word.
constexpr Seconds kFoundersHeadStart{0.2};

}  // namespace

std::vector<Address> addresses_of(const Venue& venue, const Settings& settings) {
  return venue.addresses.empty() ? resolve(venue.endpoint, venue.source, settings) : venue.addresses;
}

void open_meeting(std::optional<Reception>& reception, const Invitation& invitation,
                  const Settings& settings) {
  const Venue& venue = invitation.venue;
  const Address address = addresses_of(venue, settings).front();
  const Frontage frontage =
      venue.keeper == Venue::Keeper::first_rank_as_before
          ? invitation.frontage(settings)
          : Frontage{venue.confined ? address : Address{},
                     {address.port, static_cast<std::uint16_t>(address.port + venue.spare_ports)}};
  reception.emplace(
      frontage, venue.realm, [secret = invitation.secret](std::uint64_t) { return secret; },
      Reception::Use::once);
}

void Gathering::complete(Seat& seat) {
  seat_ = &seat;
  drive(*this);
}

Progress Gathering::progress() {
  Header& header = segment_.header();
  if (segment_.is_complete())
    return reception_ && reception_->owes_roster() ? Progress::blocked : Progress::done;
  if (!header.reaching_out.load(std::memory_order_acquire)) {
    if (!has_duties() || (!expects_other_hosts() && stopwatch_.elapsed() < kTimeForNeighbours))
      return Progress::blocked;
    header.reaching_out.store(true, std::memory_order_release);
    header.gathering.ring();
  }
  take_up_duties();
  return envoy_ && envoy_->advance() ? Progress::advanced : Progress::blocked;
}

void Gathering::take_up_duties() {
  const bool needs_network = seat_ != nullptr && !seat_->network;
  const bool needs_reception = keeps_meeting() && !reception_;
  const bool needs_envoy = is_founder_ && !envoy_ && venue_.keeper != Venue::Keeper::nobody;
  if ((!needs_network && !needs_reception && !needs_envoy) || Clock::now() < next_attempt_) return;
  try {
    const Invitation& invitation = application_.invitation;
    if (needs_reception) open_meeting(reception_, invitation, settings_);
    if (needs_envoy) envoy_.emplace(&segment_, invitation, addresses_of(venue_, settings_));
    if (needs_network)
      seat_->network = std::make_unique<Network>(*seat_->membership, invitation.secret,
                                                 invitation.frontage(settings_), settings_);
  } catch (const Error& error) {
    trouble_ = error.what();
    if (keeps_meeting() && !reception_ && error.status() == TUTTI_SYSTEM_ERROR && !venue_.source.empty())
      trouble_ += fmt::format("; the meeting comes from {}, and its port must be free for the one rank 0",
                              venue_.source);
    // Ranks that all turn up on this host can do without the network.
    if (expects_other_hosts()) throw Error(error.status(), trouble_);
    next_attempt_ = Clock::now() + kBetweenAttempts;
  }
}

bool Gathering::expects_other_hosts() const {
  return venue_.known_to_span_hosts || !settings_.host.empty() ||
         segment_.header().meets_other_hosts.load(std::memory_order_acquire);
}

void Gathering::watch(std::vector<pollfd>& watched) {
  if (envoy_ && !segment_.is_complete()) envoy_->watch(watched);
}

void Gathering::inspect(Seconds /*stalled*/) {
  const Membership& membership = *seat_->membership;
  membership.patrol();
  std::optional<Error> error = read_verdict(segment_);
  std::vector<int> missing;
  for (int rank = 0; rank < segment_.ranks() && !error; ++rank) {
    if (membership.is_gone(rank))
      error.emplace(TUTTI_PEER_LOST, membership.fate(rank) + " while the communicator was being made");
    const Member& member = segment_.header().members[rank];
    const bool is_ready = seat_->network ? member.reachable.load(std::memory_order_acquire)
                                         : membership.presence(rank) >= Presence::present;
    if (!is_ready && !member.attends_meeting.load(std::memory_order_acquire)) missing.push_back(rank);
  }
  const bool defers = !is_founder_ && segment_.header().reaching_out.load(std::memory_order_acquire);
  const bool is_late =
      stopwatch_.elapsed() > settings_.connect_timeout + (defers ? kFoundersHeadStart : Seconds{});
  if (is_late && reception_ && segment_.is_complete()) reception_.reset();
  // With no meeting to ask, the only rank of another host that is known to be absent is the one that keeps
  // it.
  if (is_late && envoy_ && !envoy_->trouble().empty() && venue_.keeper > Venue::Keeper::id_maker &&
      expects_other_hosts() && !missing.empty() && missing.front() == 0)
    missing.resize(1);
  if (!error && is_late &&
      (!missing.empty() || segment_.header().reaching_out.load(std::memory_order_acquire)))
    error = timeout(missing);
  // The last rank may have joined, worked and left since this rank last looked.
  if (segment_.is_complete()) return;
  if (error) throw Error(*error);
  if (const auto theirs = is_founder_ ? offer_->fetchers_error() : std::nullopt)
    throw publish_verdict(segment_, *theirs);
  if (is_founder_) offer_->require_sound();
  if (const auto trouble = seat_->network ? seat_->network->trouble() : std::nullopt) throw Error(*trouble);
  if (const auto trouble = reception_ ? reception_->trouble() : std::nullopt) throw Error(*trouble);
  if (application_.inspect_absentees) application_.inspect_absentees(missing, is_founder_);
}

Error interrupted_while_joining(int rank) {
  return {TUTTI_ABORTED, fmt::format("rank {} was interrupted while the communicator was being made", rank)};
}

std::string Gathering::advice(std::span<const int> missing) const {
  if (!application_.world_ranks.empty()) {
    std::vector<int> in_world;
    for (const int rank : missing) in_world.push_back(application_.world_ranks[rank]);
    std::ranges::sort(in_world);
    return fmt::format(
        "that is {} of the world, and all members must call with the same list and the same tag or name",
        name_ranks(in_world));
  }
  if (venue_.keeper == Venue::Keeper::nobody)
    return "all ranks need the same id, user and token, and on several hosts a meeting address in "
           "TUTTI_MEETING";
  if (const std::string trouble = envoy_ ? envoy_->trouble() : ""; !trouble.empty())
    return fmt::format("if they are on other hosts, this one cannot reach the meeting ({})", trouble);
  if (!trouble_.empty())
    return fmt::format("if they are on other hosts, this one cannot use the network ({})", trouble_);
  return fmt::format(
      "all ranks need the same id or meeting address, the same token, and one Slurm job or TUTTI_JOB{}",
      venue_.confined ? "; the meeting is at a loopback address, which other machines cannot reach" : "");
}

Error Gathering::timeout(std::span<const int> missing) const {
  const Roster& roster = *seat_->membership;
  for (int rank = 0; rank < segment_.ranks(); ++rank)
    if (roster.presence(rank) == Presence::present && roster.is_stopped(rank))
      return {TUTTI_TIMEOUT,
              fmt::format("{} is frozen by a signal or a debugger, so not all ranks joined within {} s",
                          roster.name(rank), settings_.connect_timeout.count())};
  return {TUTTI_TIMEOUT, fmt::format("{} of {} did not join within {} s; {}",
                                     missing.empty() ? "a rank" : name_ranks(missing), segment_.ranks(),
                                     settings_.connect_timeout.count(), advice(missing))};
}

bool Gathering::linger(const Error& verdict, const FileOffer* offer) {
  const Header& header = segment_.header();
  const bool timed_out = verdict.status() == TUTTI_TIMEOUT;
  // Other hosts may have got the roster just now, and would blame whichever rank they found gone.
  Network* const network = seat_ != nullptr && !timed_out ? seat_->network.get() : nullptr;
  seat_ = nullptr;
  bool reported = false;
  bool has_means = true;
  const auto offers_segment = [&] { return offer != nullptr && !offer->is_broken(); };
  for (const auto start = Clock::now(); offers_segment() || keeps_meeting() || network != nullptr;
       std::this_thread::sleep_for(kLongestNap / 25)) {
    if (!expects_other_hosts() && header.arrived.load(std::memory_order_relaxed) >= segment_.ranks())
      return true;
    try {
      if (network != nullptr) network->tell_callers(verdict);
      if (!timed_out) take_up_duties();
      reported = reported || (envoy_ && envoy_->report(verdict));
    } catch (const Error&) {
      has_means = false;
      if (!offers_segment()) break;
    }
    // Whoever comes after a timeout is making another attempt, so only those at the meeting are told.
    if (Clock::now() - start >= (!timed_out ? kGraceForLatecomers : reception_ ? kLongestNap : Seconds{}))
      break;
  }
  return has_means && (offer == nullptr || offers_segment()) && (!reception_ || reported || !envoy_);
}

}  // namespace tutti::core
