#include "transport/gossip.hpp"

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
    partners.insert(ahead[place % ahead.size()]);
    for (std::size_t other = place; other < behind.size(); other += hosts[host].size())
      partners.insert(behind[other]);
  }
  return partners;
}

// Returns whether it was lower.
bool raise(Counter& counter, std::uint64_t value) {
  std::uint64_t present = counter.load(std::memory_order_acquire);
  while (present < value && !counter.compare_exchange_weak(present, value, std::memory_order_acq_rel)) {
  }
  return present < value;
}

}  // namespace

Gossip::Gossip(const Membership& membership, const Cluster& cluster, TcpCarrier& carrier)
    : membership_(membership), told_(cluster.ranks()) {
  for (int rank = 0; rank < cluster.ranks(); ++rank) told_[rank].rank = rank;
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
  Header& header = membership_.segment().header();
  // The lower rank speaks first, and only a call can tell whether it has died before it could.
  if (!partner.met && partner.conversation.backlog() == 0 && Clock::now() - start_ > kTimeForNews / 2)
    partner.conversation.say(Subject::greeting);
  partner.conversation.flush();
  // What a partner said before its link broke must be heard first.
  const bool was_over = partner.conversation.is_over();
  while (const auto remark = partner.conversation.hear()) {
    if (remark->subject == Subject::verdict) publish_verdict(membership_.segment(), remark->verdict());
    if (remark->subject == Subject::report) take_in(*remark);
    if (remark->subject != Subject::inquiry) continue;
    // An inquiry from elsewhere serves this host too.
    if (raise(header.inquiry, remark->first<Inquiry>().number)) header.inquiries.is_due();
    raise(header.roll_call, remark->first<Inquiry>().roll_call);
  }
  partner.lost = was_over || partner.conversation.is_over();
  if (partner.lost && partner.conversation.has_begun()) membership_.note_end(partner.rank);
  if (partner.lost) bell().ring();
}

void Gossip::take_in(const Remark& report) const {
  const auto news = report.first<Report>();
  const Segment& segment = membership_.segment();
  if (news.rank < 0 || news.rank >= segment.ranks() || !membership_.is_elsewhere(news.rank)) return;
  Board& board = segment.board(news.rank);
  for (const RecordedCall& call : report.all<RecordedCall>(sizeof news))
    board.record_of(call.sequence).mirror(call);
  raise(board.calls, news.calls);
  raise(board.released, news.released);
  Member& member = segment.header().members[news.rank];
  raise(member.answered, news.answered);
  if (news.exiting) member.exiting.store(true, std::memory_order_release);
  if (news.presence > Presence::present) membership_.note_departure(news.rank, news.presence, news.settled);
}

Gossip::Report Gossip::report_on(int rank) const {
  const Member& member = membership_.segment().header().members[rank];
  const Board& board = membership_.segment().board(rank);
  // The counters come last, so that those of a settled rank are its final ones.
  Report report{.rank = rank, .settled = membership_.is_settled(rank)};
  report.presence = membership_.presence(rank);
  report.exiting = member.exiting.load(std::memory_order_acquire);
  report.answered = member.answered.load(std::memory_order_acquire);
  report.released = board.released.load(std::memory_order_acquire);
  report.calls = board.calls.load(std::memory_order_acquire);
  return report;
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
    for (Partner& partner : partners_) partner.conversation.say(*verdict);
  }
  for (Partner& partner : partners_)
    if (asked && !partner.lost && partner.conversation.backlog() < kLongestBacklog)
      partner.conversation.say(Subject::inquiry, bytes_in(inquiry));

  const std::uint64_t history =
      std::clamp(kRecordsPerInquiry / told_.size(), kFewestRecordsPerRank, kRecordedCalls);
  std::vector<RecordedCall> calls;
  for (Report& told : told_) {
    // Reading a board takes its lines from the rank that is writing them.
    const bool wanted = asked || membership_.is_elsewhere(told.rank) || membership_.is_gone(told.rank) ||
                        (parting && told.rank == membership_.rank());
    const Report report = wanted ? report_on(told.rank) : told;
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
