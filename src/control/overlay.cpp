#include "control/overlay.hpp"

#include <algorithm>
#include <set>

namespace tutti::core {
namespace {

// An inquiry makes each rank pass on a report about every other, so this bounds its cost.
constexpr std::size_t kRecordsPerInquiry = 4096;
constexpr std::size_t kFewestRecordsPerRank = 4;
// A partner with this much unread is frozen, and is spared all but verdicts and departures.
constexpr std::size_t kLongestBacklog = kMiB;

std::set<int> partners_of(int rank, const Cluster& cluster) {
  const Groups& hosts = cluster.hosts();
  const std::size_t host = cluster.host_of(rank);
  const std::size_t place = cluster.local_rank(rank);
  std::set<int> partners;
  for (std::size_t distance = 1; distance < hosts.size(); distance *= 2) {
    const std::vector<int>& ahead = hosts[(host + distance) % hosts.size()];
    const std::vector<int>& behind = hosts[(host + hosts.size() - distance) % hosts.size()];
    // With one link for each place, a fault on either end of each would part two hosts that are healthy.
    for (std::size_t shift = 0; shift < (distance == 1 ? 2 : 1); ++shift) {
      partners.insert(ahead[(place + shift) % ahead.size()]);
      for (std::size_t other = 0; other < behind.size(); ++other)
        if ((other + shift) % hosts[host].size() == place) partners.insert(behind[other]);
    }
  }
  return partners;
}

}  // namespace

Gossip::Gossip(const Membership& membership, const Cluster& cluster, TcpCarrier& carrier)
    : membership_(membership), told_(cluster.ranks()), told_notes_(cluster.ranks()) {
  for (int rank = 0; rank < cluster.ranks(); ++rank) told_[rank].rank = static_cast<std::int16_t>(rank);
  for (const int rank : partners_of(membership.rank(), cluster)) {
    Partner& partner = partners_.emplace_back(Partner{rank, Conversation(carrier.control_link(rank))});
    if (membership.rank() > rank) continue;
    partner.conversation.say(Subject::greeting);
    partner.conversation.flush();
  }
  subscription_.emplace(board_, *this);
}

Gossip::~Gossip() {
  try {
    subscription_.reset();
    membership_.leave(Presence::destroyed);
    tell(true);
  } catch (...) {
    // The partners then see only that the sockets have closed.
  }
}

bool Gossip::may_exit(Seconds /*waited*/) {
  tell(true);
  return true;
}

void Gossip::spread() {
  const auto lock = board_->lock();
  tell(false);
  board_->nudge();
}

std::optional<Gossip::Stranger> Gossip::unmet() {
  const auto lock = board_->lock();
  for (const Partner& partner : partners_)
    if (!partner.conversation.has_begun() && !membership_.is_gone(partner.rank))
      return Stranger{partner.rank, partner.conversation.link().fault()};
  return std::nullopt;
}

bool Gossip::watch(std::vector<pollfd>& watched) {
  for (const Partner& partner : partners_) partner.conversation.watch(watched);
  return true;
}

void Gossip::attend() {
  try {
    for (Partner& partner : partners_) hear(partner);
    membership_.patrol();
    tell(false);
    for (Partner& partner : partners_)
      if (partner.conversation.has_begun() && !std::exchange(partner.met, true)) bell().ring();
  } catch (const Error& error) {
    membership_.publish_failure(error);
  }
}

void Gossip::hear(Partner& partner) {
  if (partner.lost) return;
  // The lower rank speaks first, and only a call can tell whether it has died before it could.
  if (!partner.met && partner.conversation.backlog() == 0 && Clock::now() - start_ > kTimeForNews / 2)
    partner.conversation.say(Subject::greeting);
  partner.conversation.flush();
  // What a partner said before its link broke must be heard first.
  const bool was_over = partner.conversation.is_over();
  while (const auto remark = partner.conversation.hear()) take_in(membership_, *remark);
  partner.lost = was_over || partner.conversation.is_over();
  if (partner.lost && partner.conversation.has_begun()) membership_.note_end(partner.rank);
  if (partner.lost) bell().ring();
}

void Gossip::tell_note_of(int rank) {
  NoteSlot& slot = membership_.segment().board(rank).note;
  if (!membership_.is_elsewhere(rank) && !membership_.is_gone(rank)) slot.drop_if_lapsed();
  const auto edition = slot.version() == told_notes_[rank] ? std::nullopt : slot.read();
  if (!edition) return;
  told_notes_[rank] = edition->version;
  for (Partner& partner : partners_)
    if (!partner.lost && partner.conversation.backlog() < kLongestBacklog)
      partner.conversation.say(Subject::note, bytes_in(NoteHeading{rank, edition->version}),
                               edition->note.used_bytes());
}

void Gossip::tell(bool parting) {
  const Segment& segment = membership_.segment();
  Header& header = segment.header();
  const Inquiry inquiry{header.inquiry.load(std::memory_order_acquire),
                        header.roll_call.load(std::memory_order_acquire)};
  const bool asked = std::exchange(inquiry_, inquiry) != inquiry;
  Member& self = header.members[membership_.rank()];
  raise(self.answered, inquiry.roll_call);
  if (parting) self.exiting.store(true, std::memory_order_release);
  if (partners_.empty()) return;

  if (const auto verdict = told_verdict_ ? std::nullopt : read_verdict(segment)) {
    told_verdict_ = true;
    // Whoever hears it must know who is blamed, and must not yet have heard that anyone has left.
    for (const Report& told : told_)
      if (const auto until = membership_.member(told.rank).blamed_until.load(std::memory_order_acquire))
        for (Partner& partner : partners_)
          partner.conversation.say(Subject::report,
                                   bytes_in(Report{.blamed_until = until, .rank = told.rank}));
    for (Partner& partner : partners_) partner.conversation.say(*verdict);
  }
  for (Partner& partner : partners_)
    if (asked && !partner.lost && partner.conversation.backlog() < kLongestBacklog)
      partner.conversation.say(Subject::inquiry, bytes_in(inquiry));

  const std::uint64_t history =
      std::clamp(kRecordsPerInquiry / told_.size(), kFewestRecordsPerRank, kRecordedCalls);
  std::vector<RecordedCall> calls;
  for (Report& told : told_) {
    const Member& member = membership_.member(told.rank);
    const bool is_watched = member.watched.load(std::memory_order_acquire);
    const bool is_leaving = membership_.is_gone(told.rank) || member.exiting.load(std::memory_order_acquire);
    // The note comes first, since it may say why the rank has left.
    if (is_watched || is_leaving) tell_note_of(told.rank);
    // Reading a board takes its lines from the rank that is writing them.
    const bool wanted = asked || membership_.is_elsewhere(told.rank) || is_leaving ||
                        membership_.is_blamed(told.rank) ||
                        member.flushing.load(std::memory_order_acquire) != (told.flushing != 0) ||
                        member.proposal.load(std::memory_order_acquire) != told.proposal;
    const Report report = wanted ? Report::on(membership_, told.rank) : told;
    if (report == told) continue;
    calls.clear();
    for (std::uint64_t sequence = report.calls; sequence > told.calls && report.calls - sequence < history;
         --sequence)
      if (const auto call = segment.board(told.rank).record_of(sequence).read(sequence))
        calls.push_back(*call);
    told = report;
    for (Partner& partner : partners_)
      if (!partner.lost &&
          (partner.conversation.backlog() < kLongestBacklog || report.presence > Presence::present))
        partner.conversation.say(Subject::report, bytes_in(report), bytes_in(calls));
  }
  for (Partner& partner : partners_)
    if (!partner.lost) partner.conversation.flush();
}

}  // namespace tutti::core
