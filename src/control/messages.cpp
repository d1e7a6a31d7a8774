#include "control/messages.hpp"

namespace tutti::core {
namespace {

void raise_flag(std::atomic<bool>& flag, std::uint8_t value) {
  if (value != 0) flag.store(true, std::memory_order_release);
}

void take_in_report(const Membership& membership, const Remark& report) {
  const auto news = report.first<Report>();
  if (news.rank < 0 || news.rank >= membership.ranks()) return;
  Member& member = membership.member(news.rank);
  // These are opinions, which any host may have of any rank.
  raise(member.blamed_until, news.blamed_until);
  raise_flag(member.watched, news.watched);
  if (!membership.is_elsewhere(news.rank)) return;
  Board& board = membership.segment().board(news.rank);
  for (const RecordedCall& call : report.all<RecordedCall>(sizeof news))
    board.record_of(call.sequence).mirror(call);
  raise(board.calls, news.calls);
  raise(board.released, news.released);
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

void take_in_note(const Membership& membership, const Remark& remark) {
  const auto [rank, version] = remark.first<NoteHeading>();
  if (rank < 0 || rank >= membership.ranks() || !membership.is_elsewhere(static_cast<int>(rank))) return;
  membership.segment()
      .board(static_cast<int>(rank))
      .note.mirror({version, remark.first<WaitNote>(sizeof(NoteHeading))});
}

void take_in_inquiry(Header& header, Inquiry inquiry) {
  // An inquiry from elsewhere serves this host too.
  if (raise(header.inquiry, inquiry.number)) header.inquiries.is_due();
  raise(header.roll_call, inquiry.roll_call);
}

}  // namespace

Report Report::on(const Roster& roster, int rank) {
  const Member& member = roster.member(rank);
  const Board& board = roster.segment().board(rank);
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
  report.released = board.released.load(std::memory_order_acquire);
  report.calls = board.calls.load(std::memory_order_acquire);
  return report;
}

void take_in(const Membership& membership, const Remark& remark) {
  switch (remark.subject) {
    case Subject::verdict: publish_verdict(membership.segment(), remark.verdict()); break;
    case Subject::report: take_in_report(membership, remark); break;
    case Subject::note: take_in_note(membership, remark); break;
    case Subject::inquiry: take_in_inquiry(membership.segment().header(), remark.first<Inquiry>()); break;
    default: break;
  }
}

}  // namespace tutti::core
