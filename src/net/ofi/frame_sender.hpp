// Puts the frames and writes of one link on their way, each frame with news of both streams.
#pragma once

#include <optional>
#include <string>

#include "net/ofi/cursor.hpp"
#include "net/ofi/multiplexer.hpp"
#include "net/ofi/reorder_buffer.hpp"

namespace tutti::core::ofi {

// What cannot be sent is refused with false or null, and changes nothing. It may be tried again while
// can_send().
class FrameSender {
 public:
  FrameSender(Multiplexer& multiplexer, OfiLink& link, int peer, Lane lane, const ReorderBuffer& incoming)
      : multiplexer_(multiplexer), link_(link), peer_(peer), lane_(lane), incoming_(incoming) {}

  // Why this link has stopped working, if it has.
  const std::string& failure() const { return failure_; }
  void note_failure(std::string failure);
  void note_closed_peer() { peer_has_closed_ = true; }
  bool can_send() const { return failure_.empty() && !peer_has_closed_ && !multiplexer_.fault(); }

  bool has_address() const { return multiplexer_.address(peer_) != FI_ADDR_NOTAVAIL; }
  void look_up_address();
  void insert_address(const EndpointName& name);

  Position written() const { return written_; }
  // What the latest frame has said.
  const FrameHeader& latest() const { return latest_; }
  bool has_sent() const { return has_sent_; }
  bool is_idle() const { return in_flight_ == 0; }

  // The frame holds `preamble`, and then `bytes` of the stream, which it takes from `data`.
  bool send(FrameKind kind, std::span<const std::byte> preamble, Cursor& data, std::size_t bytes);
  bool send(FrameKind kind, std::span<const std::byte> preamble = {});

  // Both return the chunk that will complete. The frame takes `copied` bytes from `data`, and then `block`.
  Chunk* write_frame(Cursor& data, std::size_t copied, std::span<std::byte> block, const WriteTarget& target);
  Chunk* write_block(std::span<std::byte> block, const Region* region, const WriteTarget& target);
  void finish(int error);

 private:
  FrameHeader make_header(FrameKind kind);
  // `post` fills a chunk and hands it to the provider.
  template <class Post>
  Chunk* post_chunk(Post post);
  bool is_accepted(ssize_t result);
  void note_frame(const FrameHeader& header, std::size_t bytes);

  Multiplexer& multiplexer_;
  OfiLink& link_;
  const int peer_;
  std::optional<std::uint64_t> peer_key_;
  const Lane lane_;
  const ReorderBuffer& incoming_;

  Position written_ = kStreamStart;
  FrameHeader latest_{0, kStreamStart, kStreamStart, kStreamStart, 0, 0, FrameKind::data};
  int in_flight_ = 0;
  bool has_sent_ = false;
  bool peer_has_closed_ = false;
  std::string failure_;
};

}  // namespace tutti::core::ofi
