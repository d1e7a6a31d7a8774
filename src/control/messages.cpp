#include "control/messages.hpp"
#include <algorithm>

namespace tutti::core {
namespace {

bool raise_flag(std::atomic<bool>& flag, std::uint8_t value) {
  return value != 0 && !flag.load(std::memory_order_acquire) &&
         !flag.exchange(true, std::memory_order_acq_rel);
}

// Returns whether it was news.
bool apply_report(const Membership& membership, int rank, const Report& report,
                  std::span<const RecordedCall> calls) {
  Member& member = membership.member(rank);
  // Any host may set these for any rank.
  bool is_news = raise(member.blamed_until, report.blamed_until);
  is_news |= raise(member.watched_until, report.watched_until);
  if (!membership.is_elsewhere(rank)) return is_news;
  RankState& rank_state = membership.segment().rank_state(rank);
  for (const RecordedCall& call : calls) membership.segment().record_of(rank, call.sequence).mirror(call);
  // These three are read in the opposite order.
  is_news |= raise(rank_state.agreed_in, report.agreed_in);
  is_news |= raise(rank_state.voted_in, report.voted_in);
  is_news |= raise(rank_state.calls, report.calls);
  is_news |= raise(rank_state.released, report.released);
  is_news |= raise(member.proposal, report.proposal);
  is_news |= raise(member.first_unissued, report.first_unissued);
  is_news |= raise_flag(member.flushing, report.flushing);
  is_news |= raise_flag(member.exiting, report.exiting);
  is_news |= raise_flag(member.ended, report.ended);
  if (report.presence > Presence::present &&
      (!membership.is_gone(rank) || (report.settled != 0 && !membership.is_settled(rank)))) {
    membership.note_departure(rank, report.presence, report.settled != 0);
    is_news = true;
  }
  // Last, since the sender of the ping then reads the rest.
  return raise(member.answered, report.answered) || is_news;
}

void apply_reports(const Membership& membership, const ControlMessage& message) {
  const auto report = message.first<Report>();
  std::vector<RecordedCall> calls = message.all<RecordedCall>(sizeof report);
  calls.resize(std::min({calls.size(), std::size_t{report.records}, membership.segment().distant_records()}));
  bool is_news = false;
  for (const RankRun run : message.all<RankRun>(sizeof report + report.records * sizeof(RecordedCall)))
    for (int rank = run.first; rank < std::min(run.first + run.count, membership.ranks()); ++rank)
      is_news |= apply_report(membership, rank, report, calls);
  if (is_news) membership.note_change();
}

bool apply_wait_record(const Membership& membership, const ControlMessage& message) {
  const auto [rank, version] = message.first<WaitRecordHeader>();
  return rank >= 0 && rank < membership.ranks() && membership.is_elsewhere(static_cast<int>(rank)) &&
         membership.segment()
             .wait_record(static_cast<int>(rank))
             .mirror({version, message.first<WaitRecord>(sizeof(WaitRecordHeader))});
}

}  // namespace

Report Report::on(const Roster& roster, int rank) {
  const Member& member = roster.member(rank);
  const RankState& rank_state = roster.segment().rank_state(rank);
  // The counters come last, so that those of a settled rank are its final ones.
  Report report{.settled = roster.is_settled(rank)};
  report.presence = roster.presence(rank);
  report.answered = member.answered.load(std::memory_order_acquire);
  report.exiting = member.exiting.load(std::memory_order_acquire);
  report.ended = roster.has_ended(rank);
  report.flushing = member.flushing.load(std::memory_order_acquire);
  report.first_unissued = member.first_unissued.load(std::memory_order_seq_cst);
  report.blamed_until = member.blamed_until.load(std::memory_order_acquire);
  report.watched_until = member.watched_until.load(std::memory_order_acquire);
  report.proposal = member.proposal.load(std::memory_order_acquire);
  report.released = rank_state.released.load(std::memory_order_acquire);
  report.calls = rank_state.calls.load(std::memory_order_acquire);
  report.voted_in = rank_state.voted_in.load(std::memory_order_acquire);
  report.agreed_in = rank_state.agreed_in.load(std::memory_order_acquire);
  report.digest =
      roster.segment().record_of(rank, report.calls).read(report.calls).value_or(RecordedCall{}).digest;
  return report;
}

bool apply_message(const Membership& membership, const ControlMessage& message) {
  Header& header = membership.segment().header();
  switch (message.type) {
    case MessageType::shared_error: publish_shared_error(membership.segment(), message.shared_error()); break;
    case MessageType::report: apply_reports(membership, message); break;
    case MessageType::wait_record: return apply_wait_record(membership, message);
    case MessageType::inquiry:
      // A ping from elsewhere serves this host too.
      if (raise(header.ping, message.first<std::uint64_t>())) header.inquiries.is_due();
      break;
    default: break;
  }
  return false;
}

}  // namespace tutti::core
