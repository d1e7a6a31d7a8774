#include "control/messages.hpp"

namespace tutti::core {
namespace {

void raise_flag(std::atomic<bool>& flag, std::uint8_t value) {
  if (value != 0) flag.store(true, std::memory_order_release);
}

void apply_report(const Membership& membership, const ControlMessage& message) {
  const auto report = message.first<Report>();
  if (report.rank < 0 || report.rank >= membership.ranks()) return;
  Member& member = membership.member(report.rank);
  // Any host may set these for any rank.
  raise(member.blamed_until, report.blamed_until);
  raise_flag(member.watched, report.watched);
  if (!membership.is_elsewhere(report.rank)) return;
  RankState& rank_state = membership.segment().rank_state(report.rank);
  for (const RecordedCall& call : message.all<RecordedCall>(sizeof report))
    rank_state.record_of(call.sequence).mirror(call);
  raise(rank_state.calls, report.calls);
  raise(rank_state.released, report.released);
  raise(member.proposal, report.proposal);
  raise(member.first_unissued, report.first_unissued);
  raise_flag(member.flushing, report.flushing);
  raise_flag(member.exiting, report.exiting);
  raise_flag(member.ended, report.ended);
  if (report.presence > Presence::present)
    membership.note_departure(report.rank, report.presence, report.settled != 0);
  // Last, since the sender of the ping then reads the rest.
  raise(member.answered, report.answered);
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
