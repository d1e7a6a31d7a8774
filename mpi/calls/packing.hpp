// Turns the buffers of a collective that only moves data into the plain bytes that Tutti moves.
#pragma once

#include <algorithm>

#include "mpi/calls/call.hpp"
#include "mpi/calls/scratch.hpp"

namespace tutti::mpi {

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
  return {offset_by(block.at, number * static_cast<Count>(block.count) * block.type.extent()), block.count, block.type};
}
inline Buffer all_blocks(int blocks, const Buffer& block) { return {block.at, block.count * blocks, block.type}; }

// MPI requires this, and does not check it.
void require_equal_bytes(const Call& call, std::size_t sent, std::size_t expected);

// The bytes of some buffers: where they lie if all are dense, and otherwise one after the other in a copy.
class Image {
 public:
  // `offsets`, unless empty, gets the place of each buffer.
  Image(std::span<const Buffer> buffers, std::span<std::size_t> offsets, Handle comm, bool must_copy)
      : buffers_(buffers), comm_(comm) {
    is_copy_ = must_copy || !std::ranges::all_of(buffers, [&](const Buffer& buffer) {
      return buffer.bytes() == 0 || buffer.type.is_dense(buffer.count, comm);
    });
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

// `run` makes Tutti's call on the bytes of both sides. Programs let buffers overlap in ways that MPI forbids
// but tolerates, and perhaps only on one rank. Tutti refuses those without effect, and then gets copies.
template <class Run>
Outcome move(const Call& call, Side in, Side out, Run run) {
  for (const bool must_copy : {false, true}) {
    const Image input(in.buffers, in.offsets, call.comm(), must_copy);
    const Image output(out.buffers, out.offsets, call.comm(), must_copy);
    if (input.is_copy()) input.pack();
    const tutti_status status = run(input.data(), output.data());
    if (status == TUTTI_INVALID_ARGUMENT && !must_copy) continue;
    check(status);
    if (output.is_copy()) output.unpack();
    break;
  }
  return Outcome::taken;
}

}  // namespace tutti::mpi
