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

  // Keeps the chunk that the bytes lie in. Without one, they must last until they are read. Refuses what
  // overlaps or lies outside the window.
  bool add(Position position, std::span<const std::byte> bytes, Chunk* chunk);
  void read(Cursor& out);
  // Copies the bytes of its chunks to memory of its own, and releases them.
  void spill();

 private:
  struct Piece {
    Position begin;
    Position end;
    Chunk* chunk;
    // Null once the bytes are in the ring.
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
