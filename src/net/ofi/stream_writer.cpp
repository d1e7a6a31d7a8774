#include "net/ofi/stream_writer.hpp"

#include <algorithm>

namespace tutti::core::ofi {
namespace {

// From here on, a copy at the reader costs more than an offer and a grant. Over sockets each of those costs
// as much as copying 200 KiB.
constexpr std::size_t kShortestOfferToAnAdapter = 128 * kKiB;
constexpr std::size_t kShortestOfferToSoftware = 384 * kKiB;
// A call shows progress only when a write ends, and each pins its memory.
constexpr std::size_t kLongestOffer = 4 * kMiB;
constexpr std::size_t kLongestLandedFrame = kShortestOfferToSoftware;
constexpr std::size_t kShortestUncopiedBlock = 16 * kKiB;
// A reader that is later than this finds a window's worth of the block waiting for it.
constexpr std::chrono::milliseconds kLongestWaitForGrant{10};
constexpr std::chrono::microseconds kShortestWaitForGrant{200};
constexpr std::size_t kBytesCopiedPerNanosecond = 2;

// What fits the window needs no reader, so a wait should cost little more than the copy that it may save.
Clock::duration wait_for_grant(std::size_t bytes, std::size_t room) {
  if (bytes > room) return kLongestWaitForGrant;
  return kShortestWaitForGrant + std::chrono::nanoseconds(bytes / kBytesCopiedPerNanosecond);
}

}  // namespace

std::size_t StreamWriter::write(Cursor in) {
  const std::size_t wanted = in.remaining();
  in.skip(std::min(taken_ - reported_, wanted));
  const std::uint64_t taken_before = taken_;
  take_from(in);
  // A grant that this poll brings waits for the next call. The caller may have an offer to answer, and over
  // sockets its peer would otherwise stand idle during the whole write.
  if (taken_ == taken_before && (in.remaining() > 0 || !loans_.empty()) && multiplexer_.poll() && !offer_)
    take_from(in);
  end_loans();
  const std::size_t bytes = std::min((loans_.empty() ? taken_ : loans_.front().begin) - reported_, wanted);
  reported_ += bytes;
  return bytes;
}

bool StreamWriter::has_lent_memory() const {
  return std::ranges::any_of(loans_, [](const Loan& loan) { return loan.chunk != nullptr; });
}

void StreamWriter::note_consumed(Position consumed) {
  if (precedes(peer_consumed_, consumed)) peer_consumed_ = consumed;
}

void StreamWriter::accept_area(const RemoteMemory& area) {
  if (!area_ && multiplexer_.endpoint().notice_way() != NoticeWay::frame) area_.emplace(area);
}

void StreamWriter::accept_grant(const Grant& grant) {
  if (offer_ && offer_->position == grant.position) offer_->answer = grant.memory;
}

void StreamWriter::finish_write(const Chunk& chunk) {
  if (const auto loan = std::ranges::find(loans_, &chunk, &Loan::chunk); loan != loans_.end()) {
    loan->chunk = nullptr;
    loan->lease.reset();
  }
}

void StreamWriter::take_from(Cursor& in) {
  for (bool goes_on = true; goes_on && in.remaining() > 0;) {
    const std::size_t before = in.remaining();
    goes_on = offer_ ? settle_offer(in) : take_next(in);
    taken_ += before - in.remaining();
  }
}

bool StreamWriter::take_next(Cursor& in) {
  Endpoint& endpoint = multiplexer_.endpoint();
  const std::size_t room = room_in_window();
  if (room == 0) return false;
  const std::size_t longest_send = endpoint.send_limit() - sizeof(FrameHeader);
  const Cursor::Block block =
      endpoint.write_limit() > 0 && multiplexer_.may_lend()
          ? in.find_block(kShortestUncopiedBlock, std::min(room - 1, longest_send - sizeof(std::uint64_t)))
          : Cursor::Block();
  const std::size_t shortest_offer =
      endpoint.registrar().pins_pages() ? kShortestOfferToAnAdapter : kShortestOfferToSoftware;
  if (block.memory.size() >= shortest_offer && taken_ + block.lead >= earliest_offer_)
    return send_offer(in, block);
  const std::size_t bytes = std::min(in.remaining(), room);
  if (area_ && bytes > longest_send && write_to_area(in, block, room)) return true;
  return sender_.send(FrameKind::data, {}, in, std::min(bytes, longest_send));
}

bool StreamWriter::send_offer(Cursor& in, const Cursor::Block& block) {
  const std::uint64_t bytes =
      std::min({block.memory.size(), kLongestOffer, multiplexer_.endpoint().write_limit()});
  if (!sender_.send(FrameKind::offer, bytes_of_value(bytes), in, block.lead)) return false;
  offer_ = {sender_.written(), bytes, Clock::now() + wait_for_grant(in.remaining(), room_in_window())};
  return true;
}

bool StreamWriter::settle_offer(Cursor& in) {
  if (!offer_->answer) {
    if (Clock::now() < offer_->deadline) return false;
    // It may have been this rank that was late.
    multiplexer_.poll_until_quiet();
    if (!offer_->answer) return give_up_offer();
  }
  Endpoint& endpoint = multiplexer_.endpoint();
  const RemoteMemory place = *offer_->answer;
  const std::span<std::byte> run = in.find_block(1, 0).memory;
  if (place.bytes == 0 || place.bytes > run.size() || !multiplexer_.may_lend()) return give_up_offer();
  const std::span<std::byte> block = run.first(place.bytes);
  Loan loan{nullptr, taken_};
  if (endpoint.registrar().needs_sources_registered()) {
    loan.lease = endpoint.registrations().lease(block, FI_WRITE);
    if (!loan.lease) return give_up_offer();
  }
  const WriteTarget target = target_for(place);
  if (!endpoint.carries_notice(target)) loan.notice_to_send = place.notice;
  // Nothing may throw between a write and its record.
  loans_.reserve(loans_.size() + 1);
  loan.chunk = sender_.write_block(block, loan.lease.get(), target);
  if (loan.chunk == nullptr) return false;
  loans_.push_back(std::move(loan));
  if (area_) area_->note_letter();
  in.skip(block.size());
  offer_.reset();
  return true;
}

// The reader learns of it when data comes in the block's place.
bool StreamWriter::give_up_offer() {
  earliest_offer_ = taken_ + std::min<std::size_t>(offer_->bytes, kWindowBytes);
  offer_.reset();
  return true;
}

// To register a block of this length would cost more than to copy it.
bool StreamWriter::write_to_area(Cursor& in, const Cursor::Block& block, std::size_t room) {
  Endpoint& endpoint = multiplexer_.endpoint();
  const bool lends =
      !block.memory.empty() && endpoint.writes_two_parts() && !endpoint.registrar().pins_pages();
  const std::size_t copied =
      lends ? block.lead : std::min({in.remaining(), room, kFrameBytes - sizeof(LandedHeader)});
  const std::span<std::byte> lent =
      block.memory.first(lends ? std::min({block.memory.size(), room - copied, kLongestLandedFrame}) : 0);
  const auto place = area_->find_place(sizeof(LandedHeader) + copied + lent.size(), peer_consumed_);
  if (!place) return false;
  loans_.reserve(loans_.size() + 1);
  const Chunk* const chunk = sender_.write_frame(in, copied, lent, target_for(*place));
  if (chunk == nullptr) return false;
  if (lends) loans_.push_back({chunk, taken_ + copied});
  area_->note_letter();
  area_->occupy(*place, sender_.written());
  return true;
}

WriteTarget StreamWriter::target_for(const RemoteMemory& place) const {
  if (area_ && multiplexer_.endpoint().notice_way() == NoticeWay::mailbox) return {place, area_->slot()};
  return {place};
}

void StreamWriter::end_loans() {
  while (!loans_.empty() && loans_.front().chunk == nullptr) {
    const std::optional<Notice>& notice = loans_.front().notice_to_send;
    if (notice && !sender_.send(FrameKind::notice, bytes_of_value(*notice))) return;
    loans_.erase(loans_.begin());
  }
}

}  // namespace tutti::core::ofi
