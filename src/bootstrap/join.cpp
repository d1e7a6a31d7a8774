#include "bootstrap/join.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// The ranks of a job on one host have usually all come by then.
constexpr Seconds kLocalJoinTime{0.02};
constexpr std::chrono::seconds kBetweenAttempts{1};
// The leader knows more about a timeout, so the others leave it the first word.
constexpr Seconds kLeaderDeadlineLead{0.2};

}  // namespace

std::vector<Address> addresses_of(const MeetingPlace& meeting_place, const Settings& settings) {
  return meeting_place.addresses.empty() ? resolve(meeting_place.endpoint, meeting_place.source, settings)
                                         : meeting_place.addresses;
}

void open_meeting(std::optional<BootstrapServer>& server, const UniqueId& unique_id,
                  const Settings& settings) {
  const MeetingPlace& meeting_place = unique_id.meeting_place;
  const Address address = addresses_of(meeting_place, settings).front();
  const ListenSpec listen_spec =
      meeting_place.keeper == MeetingPlace::Keeper::first_rank_as_before
          ? unique_id.listen_spec(settings)
          : ListenSpec{meeting_place.confined ? address : Address{},
                       {address.port, static_cast<std::uint16_t>(address.port + meeting_place.spare_ports)}};
  server.emplace(
      listen_spec, meeting_place.realm, [secret = unique_id.secret](std::uint64_t) { return secret; },
      BootstrapServer::Use::once, TlsContext::of(settings));
}

void Join::complete(RankResources& resources) {
  resources_ = &resources;
  drive(*this);
}

Progress Join::progress() {
  Header& header = segment_.header();
  if (segment_.is_complete()) return server_ && server_->owes_roster() ? Progress::blocked : Progress::done;
  if (!header.reaching_out.load(std::memory_order_acquire)) {
    if (!uses_meeting() || (!expects_other_hosts() && stopwatch_.elapsed() < kLocalJoinTime))
      return Progress::blocked;
    header.reaching_out.store(true, std::memory_order_release);
    header.joining.notify();
  }
  start_network();
  return client_ && client_->advance() ? Progress::advanced : Progress::blocked;
}

void Join::start_network() {
  const bool needs_network = resources_ != nullptr && !resources_->network;
  const bool needs_server = keeps_meeting() && !server_;
  const bool needs_client = is_leader_ && !client_ && meeting_place_.keeper != MeetingPlace::Keeper::nobody;
  if ((!needs_network && !needs_server && !needs_client) || Clock::now() < next_attempt_) return;
  try {
    const UniqueId& unique_id = join_request_.unique_id;
    if (needs_server) open_meeting(server_, unique_id, settings_);
    if (needs_client)
      client_.emplace(&segment_, unique_id, addresses_of(meeting_place_, settings_),
                      TlsContext::of(settings_));
    if (needs_network)
      resources_->network = std::make_unique<Network>(*resources_->membership, unique_id.secret,
                                                      unique_id.listen_spec(settings_), settings_);
  } catch (const Error& error) {
    trouble_ = error.what();
    if (keeps_meeting() && !server_ && error.status() == TUTTI_SYSTEM_ERROR && !meeting_place_.source.empty())
      trouble_ += fmt::format("; the meeting comes from {}, and its port must be free for the one rank 0",
                              meeting_place_.source);
    // Ranks that all turn up on this host can do without the network.
    if (expects_other_hosts()) throw Error(error.status(), trouble_);
    next_attempt_ = Clock::now() + kBetweenAttempts;
  }
}

bool Join::expects_other_hosts() const {
  return meeting_place_.known_to_span_hosts || !settings_.host.empty() ||
         segment_.header().meets_other_hosts.load(std::memory_order_acquire);
}

void Join::watch(std::vector<pollfd>& watched) {
  if (client_ && !segment_.is_complete()) client_->watch(watched);
}

void Join::inspect(Seconds /*stalled*/) {
  const Membership& membership = *resources_->membership;
  membership.probe_peers();
  std::optional<Error> error = read_shared_error(segment_);
  std::vector<int> missing;
  for (int rank = 0; rank < segment_.ranks() && !error; ++rank) {
    if (membership.is_gone(rank))
      error.emplace(TUTTI_PEER_LOST, membership.fate(rank) + " while the communicator was being made");
    const Member& member = segment_.member(rank);
    const bool is_ready = resources_->network ? member.reachable.load(std::memory_order_acquire)
                                              : membership.presence(rank) >= Presence::present;
    if (!is_ready && !member.attends_meeting.load(std::memory_order_acquire)) missing.push_back(rank);
  }
  const bool defers = !is_leader_ && segment_.header().reaching_out.load(std::memory_order_acquire);
  const bool is_late =
      stopwatch_.elapsed() > settings_.connect_timeout + (defers ? kLeaderDeadlineLead : Seconds{});
  if (is_late && server_ && segment_.is_complete()) server_.reset();
  // With no meeting to ask, the only rank of another host that is known to be absent is the one that keeps
  // it.
  if (is_late && client_ && !client_->trouble().empty() &&
      meeting_place_.keeper > MeetingPlace::Keeper::id_maker && expects_other_hosts() && !missing.empty() &&
      missing.front() == 0)
    missing.resize(1);
  // Nobody is missing if a rank has frozen between registering and announcing itself.
  if (!error && is_late) error = timeout(missing);
  // The last rank may have joined, worked and left since this rank last looked.
  if (segment_.is_complete()) return;
  if (error) throw Error(*error);
  if (const auto theirs = is_leader_ ? offer_->fetchers_error() : std::nullopt)
    throw publish_shared_error(segment_, *theirs);
  if (is_leader_) offer_->require_sound();
  if (const auto trouble = resources_->network ? resources_->network->trouble() : std::nullopt)
    throw Error(*trouble);
  if (const auto trouble = server_ ? server_->trouble() : std::nullopt) throw Error(*trouble);
  if (join_request_.inspect_late_ranks) join_request_.inspect_late_ranks(missing, is_leader_);
}

Error interrupted_while_joining(int rank) {
  return {TUTTI_ABORTED, fmt::format("rank {} was interrupted while the communicator was being made", rank)};
}

std::string Join::advice(std::span<const int> missing) const {
  const bool is_subgroup = !join_request_.world_ranks.empty();
  if (missing.empty() && (is_subgroup || !segment_.header().reaching_out.load(std::memory_order_acquire)))
    return "none is known to be absent, so look for a process that has stalled since it came";
  if (is_subgroup) {
    std::vector<int> in_world;
    for (const int rank : missing) in_world.push_back(join_request_.world_ranks[rank]);
    std::ranges::sort(in_world);
    return fmt::format(
        "that is {} of the world, and all members must call with the same list and the same tag or name",
        name_ranks(in_world));
  }
  if (meeting_place_.keeper == MeetingPlace::Keeper::nobody)
    return "all ranks need the same id, user and token, and on several hosts a meeting address in "
           "TUTTI_MEETING";
  if (const std::string trouble = client_ ? client_->trouble() : ""; !trouble.empty())
    return fmt::format("if they are on other hosts, this one cannot reach the meeting ({})", trouble);
  if (!trouble_.empty())
    return fmt::format("if they are on other hosts, this one cannot use the network ({})", trouble_);
  return fmt::format(
      "all ranks need the same id or meeting address, the same token, and one Slurm job or TUTTI_JOB{}",
      meeting_place_.confined ? "; the meeting is at a loopback address, which other machines cannot reach"
                              : "");
}

Error Join::timeout(std::span<const int> missing) const {
  const Roster& roster = *resources_->membership;
  for (int rank = 0; rank < segment_.ranks(); ++rank)
    if (roster.presence(rank) == Presence::present && roster.is_stopped(rank))
      return {TUTTI_TIMEOUT,
              fmt::format("{} is frozen by a signal or a debugger, so not all ranks joined within {} s",
                          roster.name(rank), settings_.connect_timeout.count())};
  return {TUTTI_TIMEOUT, fmt::format("{} of {} did not join within {} s; {}",
                                     missing.empty() ? "a rank" : name_ranks(missing), segment_.ranks(),
                                     settings_.connect_timeout.count(), advice(missing))};
}

bool Join::linger(const Error& shared_error, const FileOffer* offer) {
  const Header& header = segment_.header();
  const bool timed_out = shared_error.status() == TUTTI_TIMEOUT;
  // Other hosts may have got the roster just now, and would blame whichever rank they found gone.
  Network* const network = resources_ != nullptr && !timed_out ? resources_->network.get() : nullptr;
  resources_ = nullptr;
  bool reported = false;
  bool has_means = true;
  bool have_all_come = false;
  const auto tell_those_who_come = [&] {
    if (offer != nullptr ? offer->is_broken() : !keeps_meeting() && network == nullptr) return true;
    have_all_come =
        !expects_other_hosts() && header.arrived.load(std::memory_order_relaxed) >= segment_.ranks();
    if (have_all_come) return true;
    try {
      if (network != nullptr) network->report_to_connected_peers(shared_error);
      if (!timed_out) start_network();
      reported = reported || (client_ && client_->report(shared_error));
    } catch (const Error&) {
      has_means = false;
    }
    return !has_means;
  };
  // Whoever comes after a timeout is making another attempt, so only those at the meeting are told.
  // By reference, since memory may be what has run out.
  wait_until(std::ref(tell_those_who_come), !timed_out ? kGraceForLatecomers
                                            : server_  ? kLongestNap
                                                       : Seconds{});
  if (have_all_come) return true;
  return has_means && (offer == nullptr || !offer->is_broken()) && (!server_ || reported || !client_);
}

}  // namespace tutti::core
