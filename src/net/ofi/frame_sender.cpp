#include "net/ofi/frame_sender.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>

#include "net/ofi/landing_area.hpp"

namespace tutti::core::ofi {
namespace {

// Bounds the chunks that a stalled peer can tie up.
constexpr int kMostSendsInFlight = 16;
constexpr std::size_t kMostInjectedBytes = 512;

void assemble(std::byte* frame, const FrameHeader& header, std::span<const std::byte> preamble, Cursor data,
              std::size_t bytes) {
  frame = std::ranges::copy(bytes_of_value(header), frame).out;
  data.gather({std::ranges::copy(preamble, frame).out, bytes});
}

}  // namespace

void FrameSender::note_failure(std::string failure) {
  if (failure_.empty()) failure_ = std::move(failure);
}

void FrameSender::look_up_address() {
  if (!has_address() && can_send()) insert_address(address_of(multiplexer_.request(), peer_).name);
}

void FrameSender::insert_address(const EndpointName& name) {
  multiplexer_.address(peer_) = multiplexer_.endpoint().insert(name);
  if (!has_address()) note_failure("libfabric refuses the peer's address");
}

template <class Post>
Chunk* FrameSender::post_chunk(Post post) {
  Chunk* const chunk = in_flight_ < kMostSendsInFlight ? multiplexer_.endpoint().take_send_chunk() : nullptr;
  if (chunk == nullptr) return nullptr;
  if (!is_accepted(post(*chunk))) {
    multiplexer_.endpoint().return_send_chunk(*chunk);
    return nullptr;
  }
  chunk->sender = &link_;
  ++in_flight_;
  return chunk;
}

bool FrameSender::send(FrameKind kind, std::span<const std::byte> preamble, Cursor& data, std::size_t bytes) {
  if (!can_send()) return false;
  Endpoint& endpoint = multiplexer_.endpoint();
  const FrameHeader header = make_header(kind);
  const std::size_t frame_bytes = sizeof header + preamble.size() + bytes;
  if (kind != FrameKind::close && frame_bytes <= std::min(endpoint.inject_limit(), kMostInjectedBytes)) {
    std::array<std::byte, kMostInjectedBytes> frame;
    assemble(frame.data(), header, preamble, data, bytes);
    if (!is_accepted(endpoint.inject({frame.data(), frame_bytes}, multiplexer_.address(peer_)))) return false;
  } else {
    // The endpoint closes right after a closing frame completes, so by then it must have got there.
    const std::uint64_t level = kind == FrameKind::close ? FI_TRANSMIT_COMPLETE : FI_INJECT_COMPLETE;
    const auto post = [&](Chunk& chunk) {
      assemble(chunk.data, header, preamble, data, bytes);
      return endpoint.send(chunk, frame_bytes, multiplexer_.address(peer_), level);
    };
    if (post_chunk(post) == nullptr) return false;
  }
  data.skip(bytes);
  note_frame(header, bytes);
  return true;
}

bool FrameSender::send(FrameKind kind, std::span<const std::byte> preamble) {
  Cursor nothing({});
  return send(kind, preamble, nothing, 0);
}

Chunk* FrameSender::write_frame(Cursor& data, std::size_t copied, std::span<std::byte> block,
                                const WriteTarget& target) {
  if (!can_send()) return nullptr;
  const LandedHeader header{make_header(FrameKind::data), copied + block.size()};
  Chunk* const posted = post_chunk([&](Chunk& chunk) {
    assemble(chunk.data, header.frame, bytes_of_value(header.data_bytes), data, copied);
    return multiplexer_.endpoint().write({chunk, sizeof header + copied, block, nullptr},
                                         multiplexer_.address(peer_), target);
  });
  if (posted == nullptr) return nullptr;
  data.skip(header.data_bytes);
  note_frame(header.frame, header.data_bytes);
  return posted;
}

Chunk* FrameSender::write_block(std::span<std::byte> block, const Region* region, const WriteTarget& target) {
  if (!can_send()) return nullptr;
  Chunk* const posted = post_chunk([&](Chunk& chunk) {
    return multiplexer_.endpoint().write({chunk, 0, block, region}, multiplexer_.address(peer_), target);
  });
  if (posted != nullptr) ++written_;
  return posted;
}

void FrameSender::finish(int error) {
  --in_flight_;
  is_accepted(error);
}

FrameHeader FrameSender::make_header(FrameKind kind) {
  if (!peer_key_) peer_key_ = multiplexer_.request().key_of(peer_);
  return {.key = *peer_key_,
          .position = written_,
          .arrived = incoming_.arrived(),
          .consumed = incoming_.consumed(),
          .source = static_cast<std::uint16_t>(multiplexer_.request().rank),
          .lane = static_cast<std::uint8_t>(lane_),
          .kind = kind};
}

bool FrameSender::is_accepted(ssize_t result) {
  if (result != 0 && result != -FI_EAGAIN) note_failure("libfabric could not send: " + describe(result));
  return result == 0;
}

void FrameSender::note_frame(const FrameHeader& header, std::size_t bytes) {
  latest_ = header;
  written_ += bytes;
  has_sent_ = true;
}

}  // namespace tutti::core::ofi
