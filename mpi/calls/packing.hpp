// Turns the buffers of a collective that only moves data into the plain bytes that Tutti moves.
#pragma once

#include <algorithm>
#include <functional>

#include "mpi/calls/history.hpp"
#include "mpi/calls/scratch.hpp"

namespace tutti::mpi {

inline constexpr Buffer kNothing{};

// Empty if the arguments are invalid. The datatype of no elements is never looked at.
inline std::optional<Buffer> buffer_of(const void* base, Count count, Handle type) {
  if (count < 0 || library->is_in_place(base)) return std::nullopt;
  if (count == 0) return Buffer{};
  const std::optional<Datatype> datatype = Datatype::of(type);
  if (!datatype || (base == nullptr && datatype->is_basic())) return std::nullopt;
  return Buffer{offset_by(base, 0), static_cast<std::size_t>(count), *datatype};
}

// `block` describes the first of several that follow each other.
inline Buffer block_number(int number, const Buffer& block) {
  return {offset_by(block.at, number * static_cast<Count>(block.count) * block.type.extent()), block.count,
          block.type};
}
inline Buffer all_blocks(int blocks, const Buffer& block) {
  return {block.at, block.count * blocks, block.type};
}

[[noreturn]] void refuse_lengths(int sender, std::size_t sent, int receiver, std::size_t expected);

// MPI requires this, and checks only that nothing is cut off.
inline void require_equal_bytes(int sender, std::size_t sent, int receiver, std::size_t expected) {
  if (sent != expected) [[unlikely]]
    refuse_lengths(sender, sent, receiver, expected);
}

inline bool are_dense(std::span<const Buffer> buffers, Handle comm) {
  return std::ranges::all_of(buffers, [&](const Buffer& buffer) {
    return buffer.bytes() == 0 || buffer.type.is_dense(buffer.count, comm);
  });
}

// The bytes of some buffers: where they lie if all are dense, and otherwise one after the other in a copy.
class Image {
 public:
  // `offsets`, unless empty, gets the place of each buffer.
  Image(std::span<const Buffer> buffers, std::span<std::size_t> offsets, Handle comm, bool must_copy)
      : buffers_(buffers), comm_(comm) {
    is_copy_ = must_copy || !are_dense(buffers, comm);
    if (!is_copy_ && offsets.empty())
      data_ = buffers.front().at;
    else
      lay_out(offsets);
  }

  std::byte* data() const { return data_; }
  bool is_copy() const { return is_copy_; }
  void pack() const;
  void unpack() const;

 private:
  void lay_out(std::span<std::size_t> offsets);

  std::span<const Buffer> buffers_;
  Handle comm_;
  bool is_copy_;
  std::byte* data_ = nullptr;
  Scratch copy_;
};

// One side of a call.
struct Side {
  Side(const Buffer& buffer) : buffers(&buffer, 1) {}
  Side(Backing::Blocks& blocks) : buffers(blocks.buffers), offsets(blocks.offsets) {}

  std::span<const Buffer> buffers;
  std::span<std::size_t> offsets;
};

// Makes Tutti's call on the bytes of the input and of the output.
using Mover = std::function<tutti_status(std::byte*, std::byte*)>;

// Returns whether a side had to be packed.
bool move_packed(const Call& call, Side in, Side out, const Mover& run);

// The same, unless the recent calls have been faster in MPI. `longest` is among this rank's blocks.
Outcome move_or_leave(const Call& call, Side in, Side out, std::size_t longest, const Mover& run);

// For blocks of `bytes` on all ranks. Most are short and have predefined datatypes, and need nothing.
template <class Run>
Outcome move_even(const Call& call, const Buffer& in, const Buffer& out, std::size_t bytes, Run run) {
  // These take copies, so that the originals may stay in registers.
  if (bytes >= kShortestLongBlock) return move_or_leave(call, Buffer(in), Buffer(out), bytes, std::ref(run));
  const tutti_status status =
      in.type.is_basic() && out.type.is_basic() ? run(in.at, out.at) : TUTTI_INVALID_ARGUMENT;
  if (status == TUTTI_INVALID_ARGUMENT) [[unlikely]]
    move_packed(call, Buffer(in), Buffer(out), std::ref(run));
  else
    check(status);
  return Outcome::taken;
}

}  // namespace tutti::mpi
