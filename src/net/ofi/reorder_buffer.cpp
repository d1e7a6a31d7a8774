#include "net/ofi/reorder_buffer.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tutti::core::ofi {

static_assert(std::has_single_bit(kWindowBytes), "the ring must wrap where positions do");

bool ReorderBuffer::add(Position position, std::span<const std::byte> bytes, Chunk* chunk) {
  const std::size_t ahead = position - consumed_;
  if (bytes.empty() || ahead + bytes.size() > kWindowBytes) return false;
  const Piece piece{position, static_cast<Position>(position + bytes.size()), chunk, bytes.data()};
  auto place =
      std::ranges::partition_point(pieces_, [&](const Piece& held) { return !precedes(position, held.end); });
  if (place != pieces_.end() && precedes(place->begin, piece.end)) return false;
  for (place = pieces_.insert(place, piece); place != pieces_.end() && place->begin == arrived_; ++place)
    arrived_ = place->end;
  return true;
}

void ReorderBuffer::read(Cursor& out) {
  while (readable() && out.remaining() > 0) {
    Piece& piece = pieces_.front();
    std::span<const std::byte> run = piece.data != nullptr ? std::span(piece.data, piece.end - piece.begin)
                                                           : ring_run(piece.begin, piece.end);
    run = run.first(std::min(run.size(), out.remaining()));
    out.scatter(run);
    consumed_ = piece.begin += run.size();
    if (piece.data != nullptr) piece.data += run.size();
    if (piece.begin != piece.end) continue;
    if (piece.chunk != nullptr) released_.push_back(piece.chunk);
    pieces_.erase(pieces_.begin());
  }
}

void ReorderBuffer::spill() {
  if (pieces_.empty()) return;
  if (!ring_) ring_ = std::make_unique_for_overwrite<std::byte[]>(kWindowBytes);
  std::size_t kept = 0;
  for (Piece piece : pieces_) {
    if (piece.chunk != nullptr) {
      for (Position at = piece.begin; at != piece.end;) {
        const std::span<std::byte> run = ring_run(at, piece.end);
        std::memcpy(run.data(), piece.data + (at - piece.begin), run.size());
        at += run.size();
      }
      released_.push_back(std::exchange(piece.chunk, nullptr));
      piece.data = nullptr;
    }
    if (kept > 0 && piece.data == nullptr && pieces_[kept - 1].data == nullptr &&
        pieces_[kept - 1].end == piece.begin)
      pieces_[kept - 1].end = piece.end;
    else
      pieces_[kept++] = piece;
  }
  pieces_.resize(kept);
}

std::span<std::byte> ReorderBuffer::ring_run(Position begin, Position end) const {
  const Position offset = begin % kWindowBytes;
  return {ring_.get() + offset, std::min(end - begin, kWindowBytes - offset)};
}

}  // namespace tutti::core::ofi
