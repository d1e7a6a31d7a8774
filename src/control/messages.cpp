#include "control/messages.hpp"

namespace tutti::core {
namespace {

void raise_flag(std::atomic<bool>& flag, std::uint8_t value) {
  if (value != 0) flag.store(true, std::memory_order_release);
}

void apply_report(const Membership& membership, const ControlMessage& report) {
  const auto news = report.first<Report>();
  if (news.rank < 0 || news.rank >= membership.ranks()) return;
  Member& member = membership.member(news.rank);
  // These are opinions, which any host may have of any rank.
  raise(member.blamed_until, news.blamed_until);
  raise_flag(member.watched, news.watched);
  if (!membership.is_elsewhere(news.rank)) return;
  RankState& rank_state = membership.segment().rank_state(news.rank);
  for (const RecordedCall& call : report.all<RecordedCall>(sizeof news))
    rank_state.record_of(call.sequence).mirror(call);
  raise(rank_state.calls, news.calls);
  raise(rank_state.released, news.released);
  raise(member.proposal, news.proposal);
  raise(member.first_unissued, news.first_unissued);
  raise_flag(member.flushing, news.flushing);
  raise_flag(member.exiting, news.exiting);
  raise_flag(member.ended, news.ended);
  if (news.presence > Presence::present)
    membership.note_departure(news.rank, news.presence, news.settled != 0);
  // Last, since whoever called the roll then reads the rest.
  raise(member.answered, news.answered);
}

void apply_wait_record(const Membership& membership, const ControlMessage& message) {
  const auto [rank, version] = message.first<WaitRecordHeader>();
  if (rank < 0 || rank >= membership.ranks() || !membership.is_elsewhere(static_cast<int>(rank))) return;
  membership.segment()
      .rank_state(static_cast<int>(rank))
      .wait_record.mirror({version, message.first<WaitRecord>(sizeof(WaitRecordHeader))});
}

void apply_inquiry(Header& header, Inquiry inquiry) {
  // An inquiry from elsewhere serves this host too.
  if (raise(header.inquiry, inquiry.number)) header.inquiries.is_due();
  raise(header.ping, inquiry.ping);
}

}  // namespace

Report Report::on(const Roster& roster, int rank) {
  const Member& member = roster.member(rank);
  const RankState& rank_state = roster.segment().rank_state(rank);
  // The counters come last, so that those of a settled rank are its final ones.
  Report report{.rank = static_cast<std::int16_t>(rank), .settled = roster.is_settled(rank)};
  report.presence = roster.presence(rank);
  report.answered = member.answered.load(std::memory_order_acquire);
  report.exiting = member.exiting.load(std::memory_order_acquire);
  report.ended = roster.has_ended(rank);
  report.flushing = member.flushing.load(std::memory_order_acquire);
  report.first_unissued = member.first_unissued.load(std::memory_order_seq_cst);
  report.blamed_until = member.blamed_until.load(std::memory_order_acquire);
  report.watched = member.watched.load(std::memory_order_acquire);
  report.proposal = member.proposal.load(std::memory_order_acquire);
  report.released = rank_state.released.load(std::memory_order_acquire);
  report.calls = rank_state.calls.load(std::memory_order_acquire);
  return report;
}

void apply_message(const Membership& membership, const ControlMessage& message) {
  switch (message.type) {
    case MessageType::shared_error: publish_shared_error(membership.segment(), message.shared_error()); break;
    case MessageType::report: apply_report(membership, message); break;
    case MessageType::wait_record: apply_wait_record(membership, message); break;
    case MessageType::inquiry: apply_inquiry(membership.segment().header(), message.first<Inquiry>()); break;
    default: break;
  }
}

}  // namespace tutti::core
