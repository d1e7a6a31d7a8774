// The bytes of one stream between their arrival, in any order, and their reading.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "net/ofi/cursor.hpp"
#include "net/ofi/frame.hpp"

namespace tutti::core::ofi {

class ReorderBuffer {
 public:
  // Chunks that it has finished with are added to `released`.
  explicit ReorderBuffer(std::vector<Chunk*>& released) : released_(released) {}

  // All before these has arrived, and has been read.
  Position arrived() const { return arrived_; }
  Position consumed() const { return consumed_; }
  bool readable() const { return arrived_ != consumed_; }

  // Keeps the chunk, whose payload has `bytes` bytes. Refuses what overlaps or lies outside the window.
  bool add(Position position, std::size_t bytes, Chunk& chunk);
  void read(Cursor& out);
  // Copies its bytes to memory of its own and releases all chunks.
  void spill();

 private:
  struct Piece {
    Position begin;
    Position end;
    // Null once the bytes are in the ring.
    Chunk* chunk;
    const std::byte* data;
  };

  // The first part of a range that is contiguous in the ring.
  std::span<std::byte> ring_run(Position begin, Position end) const;

  std::vector<Chunk*>& released_;
  // Ordered by position.
  std::vector<Piece> pieces_;
  std::unique_ptr<std::byte[]> ring_;
  Position arrived_ = kStreamStart;
  Position consumed_ = kStreamStart;
};

}  // namespace tutti::core::ofi
