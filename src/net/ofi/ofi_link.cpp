#include "net/ofi/ofi_link.hpp"

#include <cstring>

namespace tutti::core::ofi {
namespace {

// Room is granted in steps, so that small reads cause no traffic.
constexpr Position kCreditStep = kWindowBytes / 2;

// Takes it from the start of the payload.
template <class Value>
std::optional<Value> take_value(std::span<const std::byte>& payload) {
  if (payload.size() < sizeof(Value)) return std::nullopt;
  Value value;
  std::memcpy(&value, payload.data(), sizeof value);
  payload = payload.subspan(sizeof value);
  return value;
}

}  // namespace

std::size_t OfiLink::write(std::span<const iovec> parts) {
  const std::lock_guard lock(multiplexer_.mutex());
  sender_.look_up_address();
  return writer_.write(Cursor(parts));
}

std::size_t OfiLink::read(std::span<const iovec> parts) {
  const std::lock_guard lock(multiplexer_.mutex());
  if (!reader_.has_work()) multiplexer_.poll();
  if (!reader_.has_work()) return 0;
  sender_.look_up_address();
  const std::size_t bytes = reader_.read(Cursor(parts));
  send_receipt_if_owed();
  return bytes;
}

bool OfiLink::is_using_memory(short events) const {
  const std::lock_guard lock(multiplexer_.mutex());
  return ((events & POLLOUT) != 0 && writer_.has_lent_memory()) ||
         ((events & POLLIN) != 0 && reader_.has_lent_memory());
}

// Only the peer's receipt proves it: injections have no completion, and providers differ in what one means.
bool OfiLink::drained() {
  const std::lock_guard lock(multiplexer_.mutex());
  if (peer_arrived_ != sender_.written()) multiplexer_.poll();
  if (peer_arrived_ == sender_.written()) return true;
  if (probed_ != sender_.written() &&
      sender_.send(FrameKind::probe, bytes_of_value(multiplexer_.endpoint().name())))
    probed_ = sender_.written();
  return false;
}

// A peer that drained before it left has nothing on the way. Of any other, this takes what has come.
bool OfiLink::may_deliver() const {
  const std::lock_guard lock(multiplexer_.mutex());
  if (!incoming_.readable()) multiplexer_.poll_until_quiet();
  return incoming_.readable();
}

std::string OfiLink::fault() const {
  const std::lock_guard lock(multiplexer_.mutex());
  if (incoming_.readable()) return {};
  if (peer_end_ == incoming_.arrived()) return "the connection was closed";
  return sender_.failure().empty() && multiplexer_.fault() ? multiplexer_.fault()->what() : sender_.failure();
}

bool OfiLink::accept(const FrameHeader& header, std::span<const std::byte> payload, Chunk* chunk) {
  if (precedes(peer_arrived_, header.arrived)) peer_arrived_ = header.arrived;
  writer_.note_consumed(header.consumed);
  const bool kept = dispatch(header, payload, chunk);
  send_receipt_if_owed();
  return kept;
}

bool OfiLink::dispatch(const FrameHeader& header, std::span<const std::byte> payload, Chunk* chunk) {
  switch (header.kind) {
    case FrameKind::data: return reader_.accept_data(header.position, payload, chunk);
    case FrameKind::receipt: break;
    case FrameKind::probe:
      // This rank may still be joining, and so unable to look up the name.
      if (const auto name = take_value<EndpointName>(payload)) {
        if (!sender_.has_address()) sender_.insert_address(*name);
        if (!awaited_ || precedes(*awaited_, header.position)) awaited_ = header.position;
      }
      break;
    case FrameKind::close:
      peer_end_ = header.position;
      sender_.note_closed_peer();
      break;
    case FrameKind::offer:
      if (const auto bytes = take_value<std::uint64_t>(payload)) {
        reader_.accept_offer(header.position + payload.size(), *bytes);
        return !payload.empty() && reader_.accept_data(header.position, payload, chunk);
      }
      break;
    case FrameKind::grant:
      if (const auto grant = take_value<Grant>(payload)) writer_.accept_grant(*grant);
      break;
    case FrameKind::notice:
      if (const auto notice = take_value<Notice>(payload)) reader_.accept_block(*notice);
      break;
    case FrameKind::area:
      if (const auto area = take_value<RemoteMemory>(payload)) writer_.accept_area(*area);
      break;
  }
  return false;
}

void OfiLink::accept_block(Notice notice) {
  reader_.accept_block(notice);
  send_receipt_if_owed();
}

void OfiLink::finish_send(const Chunk& chunk, int error) {
  sender_.finish(error);
  if (error == 0) writer_.finish_write(chunk);
}

bool OfiLink::try_receipt() {
  if (awaited_ && !precedes(sender_.latest().arrived, *awaited_)) awaited_.reset();
  const bool answer_due = awaited_ && !precedes(incoming_.arrived(), *awaited_);
  const bool credit_due = incoming_.consumed() - sender_.latest().consumed >= kCreditStep;
  return !(answer_due || credit_due) || !sender_.can_send() || sender_.send(FrameKind::receipt);
}

bool OfiLink::try_close() {
  const bool connected = sender_.has_sent() || incoming_.arrived() != kStreamStart;
  if (!connected || !sender_.has_address() || !sender_.can_send()) return true;
  if (!sent_close_) sent_close_ = sender_.send(FrameKind::close);
  return sent_close_ && sender_.is_idle();
}

void OfiLink::send_receipt_if_owed() {
  if (!try_receipt()) multiplexer_.retry_receipt(*this);
}

}  // namespace tutti::core::ofi
