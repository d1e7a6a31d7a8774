#include "control/overlay.hpp"

#include <algorithm>
#include <set>
#include "base/wait.hpp"

namespace tutti::core {
namespace {

// A partner with this much unread is frozen, and is spared all that is not urgent.
constexpr std::size_t kLongestBacklog = kMiB;
// When many ranks have news at once, the rest waits for the next tick and travels together.
constexpr int kSendsPerTick = 8;
// After this a rank is frozen, and the answers take every way round it.
constexpr Seconds kLongestGathering = kLongestNap / 2;

// Each with its distance.
std::map<int, int> partners_of(int rank, const Cluster& cluster) {
  const Groups& hosts = cluster.hosts();
  const std::size_t host = cluster.host_of(rank);
  const std::size_t place = cluster.local_rank(rank);
  std::map<int, int> partners;
  for (std::size_t distance = 1; distance < hosts.size(); distance *= 2) {
    const std::vector<int>& ahead = hosts[(host + distance) % hosts.size()];
    const std::vector<int>& behind = hosts[(host + hosts.size() - distance) % hosts.size()];
    // With one link for each place, a fault on either end of each would separate two hosts that are healthy.
    for (std::size_t shift = 0; shift < (distance == 1 ? 2 : 1); ++shift) {
      partners[ahead[(place + shift) % ahead.size()]] = static_cast<int>(distance);
      for (std::size_t other = 0; other < behind.size(); ++other)
        if ((other + shift) % hosts[host].size() == place) partners.try_emplace(behind[other], hosts.size());
    }
  }
  return partners;
}

}  // namespace

Overlay::Overlay(const Membership& membership, const Cluster& cluster, TcpTransport& transport)
    : membership_(membership), cluster_(cluster), changes_(membership) {
  for (const auto& [rank, distance] : partners_of(membership.rank(), cluster)) {
    Partner& partner =
        partners_.emplace_back(Partner{rank, distance, ControlConnection(transport.control_link(rank))});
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
    announce_exit();
  } catch (...) {
    // The partners then see only that the sockets have closed.
  }
}

bool Overlay::may_exit(Seconds /*waited*/) {
  announce_exit();
  return true;
}

void Overlay::announce_exit() {
  membership_.member(membership_.rank()).exiting.store(true, std::memory_order_release);
  take_up_ping();
  send_changes(true);
}

void Overlay::propagate() {
  const auto lock = loop_->lock();
  send_changes(!take_up_ping());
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
    take_up_ping();
    audit_news();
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
  // Of the ranks of a host, only the first to get a wait record passes it on.
  while (const auto message = partner.connection.receive())
    if (apply_message(membership_, *message)) broadcast(message->type, message->body);
  partner.lost = was_over || partner.connection.is_over();
  if (partner.lost && partner.connection.has_begun()) membership_.note_end(partner.rank);
  if (partner.lost) futex().notify();
}

void Overlay::broadcast(MessageType type, std::span<const std::byte> first,
                        std::span<const std::byte> second) {
  for (Partner& partner : partners_)
    if (!partner.lost && partner.connection.backlog() < kLongestBacklog)
      partner.connection.enqueue(type, first, second);
}

// Returns whether there was a new one.
bool Overlay::take_up_ping() {
  const Clock::time_point now = Clock::now();
  if (now - tick_began_ >= 0.9 * kLongestNap) {
    tick_began_ = now;
    pings_in_tick_ = 0;
    for (Partner& partner : partners_) partner.sends = 0;
  }
  const std::uint64_t ping = membership_.segment().header().ping.load(std::memory_order_acquire);
  if (ping == ping_ || pings_in_tick_ == kSendsPerTick) return false;
  ++pings_in_tick_;
  if (answered_hosts_ == std::ssize(cluster_.hosts()) || now - pinged_at_ > kLongestNap)
    gathering_since_ = now;
  ping_ = ping;
  pinged_at_ = now;
  answered_hosts_ = 0;
  raise(membership_.member(membership_.rank()).answered, ping);
  if (!partners_.empty()) changes_.look_at_neighbours(true);
  broadcast(MessageType::inquiry, bytes_in(ping));
  return true;
}

void Overlay::audit_news() {
  const Audit audit = audit_.load(std::memory_order_acquire);
  const Clock::time_point now = Clock::now();
  if (audit == nullptr || now - pinged_at_ > kPropagationTime || now - audited_at_ < 2 * kLongestNap ||
      std::exchange(audited_version_, changes_.version()) == changes_.version())
    return;
  audited_at_ = now;
  if (const auto mismatch = audit(membership_)) publish_shared_error(membership_.segment(), *mismatch);
}

bool Overlay::is_gathering_answers() {
  const int hosts = static_cast<int>(cluster_.hosts().size());
  const auto has_answered = [&](int rank) {
    return membership_.member(rank).answered.load(std::memory_order_acquire) >= ping_ ||
           membership_.has_ended(rank);
  };
  const int own = cluster_.host_of(membership_.rank());
  while (answered_hosts_ < hosts &&
         std::ranges::all_of(cluster_.hosts()[(own + hosts - answered_hosts_) % hosts], has_answered))
    ++answered_hosts_;
  return answered_hosts_ < hosts && Clock::now() - gathering_since_ < kLongestGathering;
}

void Overlay::send_wait_records() {
  for (const int rank : membership_.segment().local_ranks()) {
    const bool is_watched = membership_.is_watched(rank);
    if (!is_watched && !membership_.is_gone(rank) &&
        !membership_.member(rank).exiting.load(std::memory_order_acquire))
      continue;
    WaitRecordSlot& slot = membership_.segment().wait_record(rank);
    if (!membership_.is_gone(rank)) slot.drop_if_lapsed();
    const auto edition = slot.version() == sent_wait_records_[rank] ? std::nullopt : slot.read();
    if (!edition || (!is_watched && edition->wait_record.kind != WaitRecord::Kind::failed)) continue;
    sent_wait_records_[rank] = edition->version;
    broadcast(MessageType::wait_record, bytes_in(WaitRecordHeader{rank, edition->version}),
              edition->wait_record.used_bytes());
  }
}

void Overlay::send_shared_error() {
  const auto shared_error = sent_shared_error_ ? std::nullopt : read_shared_error(membership_.segment());
  if (!shared_error) return;
  sent_shared_error_ = true;
  // Whoever gets it must know who is blamed, and must not yet know that anyone has left.
  std::map<std::uint64_t, std::vector<RankRun>> blamed;
  for (int rank = 0; rank < membership_.ranks(); ++rank)
    if (const auto until = membership_.member(rank).blamed_until.load(std::memory_order_acquire))
      add_to_runs(blamed[until], rank);
  for (Partner& partner : partners_) {
    for (const auto& [until, runs] : blamed)
      partner.connection.enqueue(MessageType::report, bytes_in(Report{.blamed_until = until}),
                                 bytes_in(runs));
    partner.connection.enqueue(*shared_error);
  }
}

void Overlay::send_changes(bool is_urgent) {
  if (partners_.empty()) return;
  const bool is_gathering = is_gathering_answers();
  changes_.look_at_neighbours(false);
  changes_.look_at_distant_ranks();
  send_shared_error();
  // They come before the reports, since one may say why its rank has left.
  send_wait_records();
  for (Partner& partner : partners_) {
    if (partner.lost) continue;
    const bool has_its_answers = partner.served_ping != ping_ && partner.distance <= answered_hosts_;
    const bool is_due = has_its_answers || (!is_gathering && partner.sends < kSendsPerTick);
    if (has_its_answers) partner.served_ping = ping_;
    if ((is_urgent || (is_due && partner.connection.backlog() < kLongestBacklog)) &&
        partner.version != changes_.version()) {
      changes_.send_since(std::exchange(partner.version, changes_.version()), partner.connection);
      ++partner.sends;
    }
    partner.connection.flush();
  }
}

}  // namespace tutti::core
