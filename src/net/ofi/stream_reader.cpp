#include "net/ofi/stream_reader.hpp"

#include <algorithm>

namespace tutti::core::ofi {
namespace {

// A reader whose memory lies in shorter runs is better served by frames.
constexpr std::size_t kShortestGrant = 64 * kKiB;
// Stands for a block in the stream.
constexpr std::array<std::byte, 1> kPlaceholder{};

}  // namespace

std::size_t StreamReader::read(Cursor out) {
  const std::size_t wanted = out.remaining();
  if (wants_area_) share_area();
  if (block_ && !block_->lease) report_block(out);
  if (!block_) incoming_.read(out);
  if (offer_ && offer_->position == incoming_.consumed() && out.remaining() > 0) answer_offer(out);
  return wanted - out.remaining();
}

bool StreamReader::accept_data(Position position, std::span<const std::byte> data, Chunk* chunk) {
  if (!incoming_.add(position, data, chunk)) {
    sender_.note_failure("the peer sent bytes that do not fit its stream");
    return false;
  }
  wants_area_ |= sizeof(FrameHeader) + data.size() >= multiplexer_.endpoint().send_limit();
  // Data in the place of a block shows that the writer has given up its offer.
  if (offer_ && precedes(offer_->position, incoming_.arrived())) offer_.reset();
  if (has_lent_memory() && incoming_.readable()) block_.reset();
  return true;
}

void StreamReader::accept_offer(Position position, std::size_t bytes) {
  wants_area_ |= multiplexer_.endpoint().notice_way() == NoticeWay::mailbox;
  if (!precedes(position, incoming_.arrived()) && (!offer_ || precedes(offer_->position, position)))
    offer_ = {position, bytes};
}

void StreamReader::accept_block(Notice notice) {
  if (!has_lent_memory() || block_->notice != notice) return;
  block_->lease.reset();
  accept_data(incoming_.consumed(), kPlaceholder, nullptr);
}

void StreamReader::report_block(Cursor& out) {
  const std::size_t bytes = std::min(block_->unreported_bytes, out.remaining());
  out.skip(bytes);
  block_->unreported_bytes -= bytes;
  if (block_->unreported_bytes > 0) return;
  block_.reset();
  std::byte placeholder{};
  const iovec part{&placeholder, 1};
  Cursor room({&part, 1});
  incoming_.read(room);
}

void StreamReader::answer_offer(const Cursor& out) {
  Endpoint& endpoint = multiplexer_.endpoint();
  const std::span<std::byte> run = out.find_block(1, 0).memory;
  const std::span<std::byte> memory = run.first(std::min(run.size(), offer_->bytes));
  RegistrationCache::Lease lease;
  if (memory.size() >= kShortestGrant && endpoint.write_limit() > 0 && multiplexer_.may_lend())
    lease = endpoint.registrations().lease(memory, FI_REMOTE_WRITE);
  const Grant grant{lease ? lease->share(memory, multiplexer_.expect_block(link_)) : RemoteMemory(),
                    offer_->position};
  if (!sender_.send(FrameKind::grant, bytes_of_value(grant))) return;
  offer_.reset();
  if (lease) block_ = {std::move(lease), grant.memory.notice, memory.size()};
}

void StreamReader::share_area() {
  if (!std::exchange(has_sought_area_, true) && multiplexer_.endpoint().notice_way() != NoticeWay::frame &&
      sender_.can_send())
    area_to_send_ = multiplexer_.add_area(link_);
  if (area_to_send_ && sender_.send(FrameKind::area, bytes_of_value(*area_to_send_))) area_to_send_.reset();
}

}  // namespace tutti::core::ofi
