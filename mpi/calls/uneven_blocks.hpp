// One side of a call with blocks of different lengths, as the program has described it.
#pragma once

#include "mpi/calls/packing.hpp"

namespace tutti::mpi {

// Each kind has `size`, the `peer` that a block is for or from, and gives a block by its index.

struct OneBlock {
  static constexpr int size() { return 1; }
  int peer(int /*index*/) const { return its_peer; }
  const Buffer& operator[](int /*index*/) const { return buffer; }

  Buffer buffer;
  int its_peer;
};

// One datatype, and displacements that count its extents.
template <class N>
class UnevenBlocks {
 public:
  // There are none until this succeeds. It fails if the arguments are invalid.
  bool read(int ranks, const void* base, const N* counts, const N* places, Handle type) {
    if (counts == nullptr || places == nullptr) return false;
    // Negative if any is, and zero if all are.
    N any = 0;
    for (const N count : std::span(counts, ranks)) any |= count;
    const std::optional<Buffer> all = buffer_of(base, any, type);
    if (!all) return false;
    size_ = ranks;
    base_ = base;
    counts_ = counts;
    places_ = places;
    type_ = all->type;
    return true;
  }
  // In place, the root's own block takes no part.
  void leave_out(int index) { left_out_ = index; }

  int size() const { return size_; }
  static int peer(int index) { return index; }
  Buffer operator[](int index) const {
    return {offset_by(base_, places_[index] * type_.extent()),
            index == left_out_ ? 0 : static_cast<std::size_t>(counts_[index]), type_};
  }

 private:
  int size_ = 0;
  int left_out_ = -1;
  const void* base_ = nullptr;
  const N* counts_ = nullptr;
  const N* places_ = nullptr;
  Datatype type_;
};

// A datatype for each block, and displacements that count bytes.
class MixedBlocks {
 public:
  explicit MixedBlocks(std::span<Buffer> room) : buffers_(room) {}

  template <class N>
  bool read(int ranks, const void* base, const N* counts, const N* places, const void* types) {
    if (counts == nullptr || places == nullptr || types == nullptr || library->is_in_place(base))
      return false;
    for (int rank = 0; rank < ranks; ++rank) {
      const auto block = buffer_of(offset_by(base, places[rank]), counts[rank], Handle::at(types, rank));
      if (!block) return false;
      buffers_[rank] = *block;
    }
    return true;
  }

  int size() const { return static_cast<int>(buffers_.size()); }
  static int peer(int index) { return index; }
  const Buffer& operator[](int index) const { return buffers_[index]; }

 private:
  std::span<Buffer> buffers_;
};

template <class Blocks>
std::size_t longest_of(const Blocks& blocks) {
  std::size_t longest = 0;
  for (int index = 0; index < blocks.size(); ++index) longest = std::max(longest, blocks[index].bytes());
  return longest;
}

template <class Blocks>
bool are_basic(const Blocks& blocks) {
  for (int index = 0; index < blocks.size(); ++index)
    if (!blocks[index].type.is_basic()) return false;
  return true;
}

// Fills in the arrays that Tutti's uneven calls take. The offsets come with the side's image.
template <class Blocks>
Side side_of(const Blocks& blocks, Backing::Blocks& room) {
  for (int index = 0; index < blocks.size(); ++index) {
    room.buffers[index] = blocks[index];
    room.counts[index] = room.buffers[index].bytes();
  }
  return blocks.size() == 0 ? Side(kNothing) : Side(room);
}

inline Side side_of(const OneBlock& block, Backing::Blocks& /*room*/) { return block.buffer; }

}  // namespace tutti::mpi
