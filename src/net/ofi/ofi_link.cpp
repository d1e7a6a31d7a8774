#include "net/ofi/ofi_link.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>

namespace tutti::core::ofi {
namespace {

// Bounds the chunks that a stalled peer can tie up.
constexpr int kMostSendsInFlight = 16;
constexpr std::size_t kMostInjectedBytes = 512;
// Room is granted in steps, so that small reads cause no traffic.
constexpr Position kCreditStep = kWindowBytes / 4;

void advance(Position& known, Position reported) {
  if (precedes(known, reported)) known = reported;
}

void assemble(std::byte* frame, const FrameHeader& header, Cursor& payload, std::size_t bytes) {
  std::memcpy(frame, &header, sizeof header);
  payload.gather({frame + sizeof header, bytes});
}

}  // namespace

std::size_t OfiLink::write(std::span<const iovec> parts) {
  Cursor in(parts);
  const std::size_t wanted = in.remaining();
  const std::lock_guard lock(multiplexer_.mutex());
  look_up_address();
  write_frames(in);
  if (in.remaining() > 0 && multiplexer_.poll()) write_frames(in);
  return wanted - in.remaining();
}

std::size_t OfiLink::read(std::span<const iovec> parts) {
  Cursor out(parts);
  const std::size_t wanted = out.remaining();
  const std::lock_guard lock(multiplexer_.mutex());
  if (!incoming_.readable()) multiplexer_.poll();
  if (!incoming_.readable()) return 0;
  look_up_address();
  incoming_.read(out);
  send_receipt_if_owed();
  return wanted - out.remaining();
}

// Only the peer's receipt proves it: injections have no completion, and providers differ in what one means.
bool OfiLink::drained() {
  const std::lock_guard lock(multiplexer_.mutex());
  if (peer_arrived_ != written_) multiplexer_.poll();
  if (peer_arrived_ == written_) return true;
  if (probed_ != written_) {
    EndpointName name = multiplexer_.endpoint().name();
    const iovec part{name.data(), name.size()};
    Cursor payload({&part, 1});
    if (send(FrameKind::probe, payload, name.size())) probed_ = written_;
  }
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
  return failure_.empty() && multiplexer_.fault() ? multiplexer_.fault()->what() : failure_;
}

bool OfiLink::accept(const FrameHeader& header, Chunk& chunk, std::size_t payload_bytes) {
  advance(peer_arrived_, header.arrived);
  advance(peer_consumed_, header.consumed);
  bool kept = false;
  if (header.kind == FrameKind::data) {
    kept = incoming_.add(header.position, payload_bytes, chunk);
    if (!kept) failure_ = "the peer sent bytes that do not fit its stream";
  } else if (header.kind == FrameKind::probe && payload_bytes == sizeof(EndpointName)) {
    // This rank may still be joining, and so unable to look up the name.
    EndpointName name;
    std::memcpy(name.data(), chunk.data + sizeof header, name.size());
    if (!has_address()) insert_address(name);
    if (!awaited_ || precedes(*awaited_, header.position)) awaited_ = header.position;
  } else if (header.kind == FrameKind::close) {
    peer_end_ = header.position;
  }
  send_receipt_if_owed();
  return kept;
}

void OfiLink::finish_send(int error) {
  --sends_in_flight_;
  if (error != 0) note_failure(error);
}

bool OfiLink::try_receipt() {
  const bool answer_due = awaited_ && !precedes(incoming_.arrived(), *awaited_);
  const bool credit_due = incoming_.consumed() - reported_consumed_ >= kCreditStep;
  return !(answer_due || credit_due) || !can_send() || send_header(FrameKind::receipt);
}

bool OfiLink::try_close() {
  const bool connected = has_sent_ || incoming_.arrived() != kStreamStart;
  if (!connected || !has_address() || !can_send()) return true;
  if (!sent_close_) sent_close_ = send_header(FrameKind::close);
  return sent_close_ && sends_in_flight_ == 0;
}

void OfiLink::look_up_address() {
  if (!has_address() && can_send()) insert_address(address_of(multiplexer_.request(), peer_).name);
}

void OfiLink::insert_address(const EndpointName& name) {
  multiplexer_.address(peer_) = multiplexer_.endpoint().insert(name);
  if (!has_address()) failure_ = "libfabric refuses the peer's address";
}

void OfiLink::write_frames(Cursor& in) {
  for (;;) {
    const std::size_t room = kWindowBytes - (written_ - peer_consumed_);
    const std::size_t bytes =
        std::min({in.remaining(), room, multiplexer_.endpoint().send_limit() - sizeof(FrameHeader)});
    if (bytes == 0 || !send(FrameKind::data, in, bytes)) return;
    written_ += bytes;
  }
}

bool OfiLink::send(FrameKind kind, Cursor& payload, std::size_t bytes) {
  if (!can_send()) return false;
  if (!peer_key_) peer_key_ = multiplexer_.request().key_of(peer_);
  const FrameHeader header{.key = *peer_key_,
                           .position = written_,
                           .arrived = incoming_.arrived(),
                           .consumed = incoming_.consumed(),
                           .source = static_cast<std::uint16_t>(multiplexer_.request().rank),
                           .lane = static_cast<std::uint8_t>(lane_),
                           .kind = kind};
  const bool injectable =
      kind != FrameKind::close &&
      sizeof header + bytes <= std::min(multiplexer_.endpoint().inject_limit(), kMostInjectedBytes);
  Cursor attempt = payload;
  const ssize_t result =
      injectable ? inject_frame(header, attempt, bytes) : send_frame(header, attempt, bytes);
  if (result != 0) {
    if (result != -FI_EAGAIN) note_failure(result);
    return false;
  }
  payload = attempt;
  has_sent_ = true;
  reported_consumed_ = header.consumed;
  if (awaited_ && !precedes(header.arrived, *awaited_)) awaited_.reset();
  return true;
}

bool OfiLink::send_header(FrameKind kind) {
  Cursor nothing({});
  return send(kind, nothing, 0);
}

ssize_t OfiLink::inject_frame(const FrameHeader& header, Cursor& payload, std::size_t bytes) {
  std::array<std::byte, kMostInjectedBytes> frame;
  assemble(frame.data(), header, payload, bytes);
  return multiplexer_.endpoint().inject({frame.data(), sizeof header + bytes}, multiplexer_.address(peer_));
}

ssize_t OfiLink::send_frame(const FrameHeader& header, Cursor& payload, std::size_t bytes) {
  if (sends_in_flight_ == kMostSendsInFlight) return -FI_EAGAIN;
  Endpoint& endpoint = multiplexer_.endpoint();
  Chunk& chunk = endpoint.take_send_chunk();
  assemble(chunk.data, header, payload, bytes);
  // The endpoint closes right after a closing frame completes, so by then it must have got there.
  const std::uint64_t level = header.kind == FrameKind::close ? FI_TRANSMIT_COMPLETE : FI_INJECT_COMPLETE;
  const ssize_t result = endpoint.send(chunk, sizeof header + bytes, multiplexer_.address(peer_), level);
  if (result == 0) {
    chunk.sender = this;
    ++sends_in_flight_;
  } else {
    endpoint.return_send_chunk(chunk);
  }
  return result;
}

void OfiLink::note_failure(long error) {
  if (failure_.empty()) failure_ = "libfabric could not send: " + describe(error);
}

void OfiLink::send_receipt_if_owed() {
  if (!try_receipt()) multiplexer_.retry_receipt(*this);
}

}  // namespace tutti::core::ofi
