#include "bootstrap/client.hpp"

#include <algorithm>

#include "base/wait.hpp"
#include "bootstrap/packed_roster.hpp"
#include "bootstrap/server.hpp"
#include "shm/membership.hpp"

namespace tutti::core {
namespace {

// Packets for an address in another network may vanish without an error.
constexpr Seconds kPatiencePerAddress{1.5};
constexpr Seconds kFirstPause{0.0001};

// A rank 0 of the same host and origin would have joined the segment before it opened the meeting.
bool is_meeting_of_neighbour(const MeetingPlace& meeting_place, const Segment* segment, const Address& own,
                             const Address& meeting) {
  return !meeting_place.origin.empty() && segment != nullptr &&
         (meeting.is_loopback() || own.ip == meeting.ip) &&
         segment->member(0).presence.load(std::memory_order_acquire) == Presence::absent;
}

}  // namespace

bool BootstrapClient::advance() {
  if (!session_) {
    const bool has_reached = reach();
    if (is_mismatched_) fail(TUTTI_MISMATCH, "this host cannot join the meeting at {}", fault_);
    if (!has_reached) return false;
    session_->sent.resize(segment_->ranks());
    session_->connection.enqueue(MessageType::config, bytes_in(segment_->header().config));
  }
  Session& session = *session_;
  send_peer_infos(session);
  session.connection.flush();
  while (const auto message = session.connection.receive()) {
    session.asked_at.reset();
    if (message->type == MessageType::shared_error)
      throw publish_shared_error(*segment_, message->shared_error());
    if (message->type == MessageType::attendance) record_attendance(session, message->all<RankRun>());
    if (message->type != MessageType::roster) continue;
    register_distant_ranks(*segment_, unpack_roster(message->body, segment_->ranks()), address());
    return true;
  }
  if (is_unanswered()) record_attendance(session, {});
  if (!session.connection.is_over()) return false;
  if (session.has_other_hosts)
    fail(TUTTI_PEER_LOST, "{} closed the meeting at {} while the communicator was being made",
         unique_id_.meeting_place.keeper == MeetingPlace::Keeper::id_maker ? "the process that made the id"
                                                                           : "rank 0",
         address().describe());
  session_.reset();
  return false;
}

bool BootstrapClient::is_unanswered() const {
  return session_->asked_at && Clock::now() - *session_->asked_at > meeting_silence(segment_->ranks());
}

bool BootstrapClient::reach() {
  if (!connector_) {
    if (is_mismatched_ || Clock::now() < attempt_time_) return false;
    attempt_time_ = Clock::now();
    connector_.emplace(ConnectTarget{address(), unique_id_.meeting_place.realm,
                                     unique_id_.meeting_place.topic, unique_id_.secret, tls_});
  }
  const Connector::State state = connector_->advance();
  is_port_taken_ |= state == Connector::State::greeted;
  // Another program's listener may never answer.
  const bool has_choice = unique_id_.meeting_place.spare_ports > 0
                              ? state <= Connector::State::greeted
                              : state == Connector::State::connecting && addresses_.size() > 1;
  const bool is_silent = has_choice && Clock::now() - attempt_time_ > kPatiencePerAddress;
  if (state < Connector::State::admit && !is_silent) return false;

  if (state == Connector::State::admit) {
    session_ = std::make_unique<Session>(connector_->take_stream());
    if (is_meeting_of_neighbour(unique_id_.meeting_place, segment_, session_->own_address, address())) {
      session_.reset();
      fault_ = address().describe() +
               ": its rank 0 is on this host, but from another Slurm step or parent process; if they are one "
               "job, give its ranks one TUTTI_JOB";
      move_on();
    }
  } else {
    is_mismatched_ = connector_->is_mismatched();
    if (state == Connector::State::failed && (spare_port_ == 0 || is_mismatched_))
      fault_ = connector_->fault();
    move_on();
  }
  connector_.reset();
  return session_ != nullptr;
}

Address BootstrapClient::address() const {
  Address address = addresses_[attempts_ % addresses_.size()];
  address.port = static_cast<std::uint16_t>(address.port + spare_port_);
  return address;
}

// The spare ports may be other jobs', so they are left alone while rank 0 is probably just late.
void BootstrapClient::move_on() {
  attempt_time_ = Clock::now();
  if (spare_port_ < unique_id_.meeting_place.spare_ports &&
      (is_port_taken_ || attempt_time_ - start_ > kPatiencePerAddress)) {
    ++spare_port_;
    return;
  }
  const Seconds pause = std::min(kLongestNap, kFirstPause * static_cast<double>(attempts_ * attempts_));
  attempt_time_ += std::chrono::ceil<Clock::duration>(pause);
  spare_port_ = 0;
  ++attempts_;
}

void BootstrapClient::send_peer_infos(Session& session) const {
  std::vector<PeerInfo> peer_infos;
  for (int rank = 0; rank < segment_->ranks(); ++rank) {
    const Member& member = segment_->member(rank);
    if (session.sent[rank] || !member.reachable.load(std::memory_order_acquire)) continue;
    session.sent[rank] = true;
    PeerInfo& peer_info = peer_infos.emplace_back(member.peer_info);
    if (is_wildcard(peer_info.address)) peer_info.address.ip = session.own_address.ip;
  }
  if (peer_infos.empty() &&
      (session.asked_at || Clock::now() - session.sent_at < meeting_heartbeat(segment_->ranks())))
    return;
  session.connection.enqueue(MessageType::peer_infos, bytes_in(peer_infos));
  session.sent_at = Clock::now();
  if (!session.asked_at) session.asked_at = session.sent_at;
}

void BootstrapClient::record_attendance(Session& session, std::span<const RankRun> runs) const {
  std::vector<bool> attends(segment_->ranks());
  for (const RankRun run : runs)
    for (int rank = run.first; rank < std::min(run.first + run.count, segment_->ranks()); ++rank)
      if (!session.sent[rank]) attends[rank] = session.has_other_hosts = true;
  for (int rank = 0; rank < segment_->ranks(); ++rank)
    segment_->member(rank).attends_meeting.store(attends[rank], std::memory_order_release);
  if (session.has_other_hosts) segment_->header().meets_other_hosts.store(true, std::memory_order_release);
}

void register_distant_ranks(const Segment& segment, std::span<const PeerInfo> roster,
                            const Address& meeting) {
  Header& header = segment.header();
  int registered = 0;
  for (PeerInfo peer_info : roster) {
    peer_info.require_sound(segment.ranks());
    if (peer_info.host == header.nonce) {
      segment.member(peer_info.rank).peer_info.address = peer_info.address;
      continue;
    }
    // That host has reached the meeting through loopback, so it is the meeting's own.
    if (peer_info.address.is_loopback() && !meeting.is_loopback()) peer_info.address.ip = meeting.ip;
    Member& member = segment.member(peer_info.rank);
    if (Presence absent = Presence::absent;
        !member.presence.compare_exchange_strong(absent, Presence::joining, std::memory_order_acq_rel))
      throw repeated_rank(peer_info.rank, segment.ranks());
    member.peer_info = peer_info;
    member.presence.store(Presence::present, std::memory_order_release);
    ++registered;
  }
  header.joined.fetch_add(registered, std::memory_order_acq_rel);
  header.joining.notify();
}

void BootstrapClient::watch(std::vector<pollfd>& watched) const {
  if (session_) session_->connection.watch(watched);
  if (connector_) watched.push_back(connector_->watched());
}

bool BootstrapClient::report(const Error& shared_error) {
  if (!session_ && !reach()) return false;
  session_->connection.enqueue(shared_error);
  session_->connection.flush();
  return true;
}

std::string BootstrapClient::trouble() const {
  if (session_ && !is_unanswered()) return "";
  return session_ || fault_.empty() ? address().describe() + ": no answer" : fault_;
}

}  // namespace tutti::core
