#pragma once

#include <cstdint>

namespace tutti::core {

enum class Space : std::uint8_t {
  in,
  out,
  // Plans only: a part of the rank's staging slot.
  cell,
  // Plans only: a part of a buffer that no other rank sees.
  spare,
  // Schedules only: lowering decides where it lies.
  scratch,
};

// How many blocks of one space, and how many pieces of one block, a Place can tell apart.
inline constexpr int kMaxBlocks = UINT16_MAX + 1;
inline constexpr int kMaxPieces = UINT8_MAX + 1;

struct Place {
  Place() = default;
  constexpr Place(Space in_space, int of_rank, int index, int piece_of_round = 0)
      : space(in_space),
        piece(static_cast<std::uint8_t>(piece_of_round)),
        rank(static_cast<std::uint16_t>(of_rank)),
        block(static_cast<std::uint16_t>(index)) {}
  bool operator==(const Place&) const = default;

  bool is_buffer() const { return space == Space::in || space == Space::out; }

  Space space = Space::in;
  // Of `in` and `out`: which of the round's consecutive pieces of the block.
  std::uint8_t piece = 0;
  std::uint16_t rank = 0;
  std::uint16_t block = 0;
};

constexpr Place input(int rank, int block = 0, int piece = 0) { return {Space::in, rank, block, piece}; }
constexpr Place output(int rank, int block = 0, int piece = 0) { return {Space::out, rank, block, piece}; }

}  // namespace tutti::core
