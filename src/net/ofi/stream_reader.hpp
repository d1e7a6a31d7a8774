// Hands the bytes of an incoming stream to its caller, and lets the writer put long blocks there itself.
#pragma once

#include <optional>

#include "net/ofi/frame_sender.hpp"

namespace tutti::core::ofi {

class StreamReader {
 public:
  StreamReader(Multiplexer& multiplexer, OfiLink& link, FrameSender& sender, ReorderBuffer& incoming)
      : multiplexer_(multiplexer), link_(link), sender_(sender), incoming_(incoming) {}

  // Whether read() has anything to do.
  bool has_work() const {
    return incoming_.readable() || (offer_ && offer_->position == incoming_.consumed());
  }
  // Returns how many bytes are in place. The writer may go on to fill the memory after them.
  std::size_t read(Cursor out);
  bool has_lent_memory() const { return block_ && block_->lease; }

  // Returns whether it keeps the chunk.
  bool accept_data(Position position, std::span<const std::byte> data, Chunk* chunk);
  void accept_offer(Position position, std::size_t bytes);
  void accept_block(Notice notice);

 private:
  struct Offer {
    Position position;
    std::size_t bytes;
  };

  // One that was granted. It is the next thing to read.
  struct Block {
    // Null once it has landed.
    RegistrationCache::Lease lease;
    Notice notice;
    std::size_t unreported_bytes;
  };

  void report_block(Cursor& out);
  void answer_offer(const Cursor& out);
  void share_area();

  Multiplexer& multiplexer_;
  OfiLink& link_;
  FrameSender& sender_;
  ReorderBuffer& incoming_;

  std::optional<Offer> offer_;
  std::optional<Block> block_;

  bool wants_area_ = false;
  bool has_sought_area_ = false;
  std::optional<RemoteMemory> area_to_send_;
};

}  // namespace tutti::core::ofi
