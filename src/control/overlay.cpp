#include "control/overlay.hpp"

#include <algorithm>
#include <set>

namespace tutti::core {
namespace {

// An inquiry makes each rank pass on a report about every other, so this bounds its cost.
constexpr std::size_t kRecordsPerInquiry = 4096;
constexpr std::size_t kFewestRecordsPerRank = 4;
// A partner with this much unread is frozen, and is spared all but shared errors and departures.
constexpr std::size_t kLongestBacklog = kMiB;

std::set<int> partners_of(int rank, const Cluster& cluster) {
  const Groups& hosts = cluster.hosts();
  const std::size_t host = cluster.host_of(rank);
  const std::size_t place = cluster.local_rank(rank);
  std::set<int> partners;
  for (std::size_t distance = 1; distance < hosts.size(); distance *= 2) {
    const std::vector<int>& ahead = hosts[(host + distance) % hosts.size()];
    const std::vector<int>& behind = hosts[(host + hosts.size() - distance) % hosts.size()];
    // With one link for each place, a fault on either end of each would separate two hosts that are healthy.
    for (std::size_t shift = 0; shift < (distance == 1 ? 2 : 1); ++shift) {
      partners.insert(ahead[(place + shift) % ahead.size()]);
      for (std::size_t other = 0; other < behind.size(); ++other)
        if ((other + shift) % hosts[host].size() == place) partners.insert(behind[other]);
    }
  }
  return partners;
}

}  // namespace

Overlay::Overlay(const Membership& membership, const Cluster& cluster, TcpTransport& transport)
    : membership_(membership), sent_reports_(cluster.ranks()), sent_wait_records_(cluster.ranks()) {
  for (int rank = 0; rank < cluster.ranks(); ++rank)
    sent_reports_[rank].rank = static_cast<std::int16_t>(rank);
  for (const int rank : partners_of(membership.rank(), cluster)) {
    Partner& partner = partners_.emplace_back(Partner{rank, ControlConnection(transport.control_link(rank))});
    if (membership.rank() > rank) continue;
    partner.connection.enqueue(MessageType::greeting);
    partner.connection.flush();
  }
  subscription_.emplace(loop_, *this);
}

Overlay::~Overlay() {
  try {
    subscription_.reset();
    membership_.leave(Presence::destroyed);
    send_changes(true);
  } catch (...) {
    // The partners then see only that the sockets have closed.
  }
}

bool Overlay::may_exit(Seconds /*waited*/) {
  send_changes(true);
  return true;
}

void Overlay::propagate() {
  const auto lock = loop_->lock();
  send_changes(false);
  loop_->wake();
}

std::optional<Overlay::UnreachedPeer> Overlay::unmet() {
  const auto lock = loop_->lock();
  for (const Partner& partner : partners_)
    if (!partner.connection.has_begun() && !membership_.is_gone(partner.rank))
      return UnreachedPeer{partner.rank, partner.connection.link().fault()};
  return std::nullopt;
}

bool Overlay::watch(std::vector<pollfd>& watched) {
  for (const Partner& partner : partners_) partner.connection.watch(watched);
  return true;
}

void Overlay::attend() {
  try {
    for (Partner& partner : partners_) receive(partner);
    membership_.probe_peers();
    send_changes(false);
    for (Partner& partner : partners_)
      if (partner.connection.has_begun() && !std::exchange(partner.connected, true)) futex().notify();
  } catch (const Error& error) {
    membership_.publish_failure(error);
  }
}

void Overlay::receive(Partner& partner) {
  if (partner.lost) return;
  // The lower rank connects first. Only connecting to it shows whether it has died before it could.
  if (!partner.connected && partner.connection.backlog() == 0 && Clock::now() - start_ > kPropagationTime / 2)
    partner.connection.enqueue(MessageType::greeting);
  partner.connection.flush();
  // What a partner sent before its link broke must be read first.
  const bool was_over = partner.connection.is_over();
  while (const auto message = partner.connection.receive()) apply_message(membership_, *message);
  partner.lost = was_over || partner.connection.is_over();
  if (partner.lost && partner.connection.has_begun()) membership_.note_end(partner.rank);
  if (partner.lost) futex().notify();
}

void Overlay::send_wait_record_of(int rank) {
  WaitRecordSlot& slot = membership_.segment().rank_state(rank).wait_record;
  if (!membership_.is_elsewhere(rank) && !membership_.is_gone(rank)) slot.drop_if_lapsed();
  const auto versioned = slot.version() == sent_wait_records_[rank] ? std::nullopt : slot.read();
  if (!versioned) return;
  sent_wait_records_[rank] = versioned->version;
  broadcast(MessageType::wait_record, bytes_in(WaitRecordHeader{rank, versioned->version}),
            versioned->wait_record.used_bytes());
}

void Overlay::broadcast(MessageType type, std::span<const std::byte> first, std::span<const std::byte> second,
                        bool is_urgent) {
  for (Partner& partner : partners_)
    if (!partner.lost && (is_urgent || partner.connection.backlog() < kLongestBacklog))
      partner.connection.enqueue(type, first, second);
}

void Overlay::send_changes(bool exiting) {
  const Segment& segment = membership_.segment();
  Header& header = segment.header();
  const Inquiry inquiry{header.inquiry.load(std::memory_order_acquire),
                        header.ping.load(std::memory_order_acquire)};
  const bool asked = std::exchange(inquiry_, inquiry) != inquiry;
  Member& self = header.members[membership_.rank()];
  raise(self.answered, inquiry.ping);
  if (exiting) self.exiting.store(true, std::memory_order_release);
  if (partners_.empty()) return;

  if (const auto shared_error = sent_shared_error_ ? std::nullopt : read_shared_error(segment)) {
    sent_shared_error_ = true;
    // Whoever gets it must know who is blamed, and must not yet know that anyone has left.
    for (const Report& sent : sent_reports_)
      if (const auto until = membership_.member(sent.rank).blamed_until.load(std::memory_order_acquire))
        broadcast(MessageType::report, bytes_in(Report{.blamed_until = until, .rank = sent.rank}), {}, true);
    for (Partner& partner : partners_) partner.connection.enqueue(*shared_error);
  }
  if (asked) broadcast(MessageType::inquiry, bytes_in(inquiry));

  const std::uint64_t history =
      std::clamp(kRecordsPerInquiry / sent_reports_.size(), kFewestRecordsPerRank, kRecordedCalls);
  std::vector<RecordedCall> calls;
  for (Report& sent : sent_reports_) {
    const Member& member = membership_.member(sent.rank);
    const bool is_watched = member.watched.load(std::memory_order_acquire);
    const bool is_leaving = membership_.is_gone(sent.rank) || member.exiting.load(std::memory_order_acquire);
    // The wait record comes first, since it may say why the rank has left.
    if (is_watched || is_leaving) send_wait_record_of(sent.rank);
    // Reading a state takes its cache lines from the rank that is writing them.
    const bool wanted = asked || membership_.is_elsewhere(sent.rank) || is_leaving ||
                        membership_.is_blamed(sent.rank) ||
                        member.flushing.load(std::memory_order_acquire) != (sent.flushing != 0) ||
                        member.proposal.load(std::memory_order_acquire) != sent.proposal;
    const Report report = wanted ? Report::on(membership_, sent.rank) : sent;
    if (report == sent) continue;
    calls.clear();
    for (std::uint64_t sequence = report.calls; sequence > sent.calls && report.calls - sequence < history;
         --sequence)
      if (const auto call = segment.rank_state(sent.rank).record_of(sequence).read(sequence))
        calls.push_back(*call);
    sent = report;
    broadcast(MessageType::report, bytes_in(report), bytes_in(calls), report.presence > Presence::present);
  }
  for (Partner& partner : partners_)
    if (!partner.lost) partner.connection.flush();
}

}  // namespace tutti::core
