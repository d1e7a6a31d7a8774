// An uneven call of Tutti's first compares lengths among all ranks, which takes several times as long as MPI
// needs for short blocks. So those travel in envelopes of one size, each with its length, by the even call.
#pragma once

#include <cstring>

#include "mpi/calls/uneven_blocks.hpp"

namespace tutti::mpi {

// Blocks that are too long for their envelopes go as messages.
void move_overflow(const Call& call, std::span<const OneBlock> sent, std::span<const OneBlock> expected);

template <class Blocks>
[[gnu::noinline]] std::vector<OneBlock> longer_than(std::size_t room, Blocks blocks) {
  std::vector<OneBlock> found;
  for (int index = 0; index < blocks.size(); ++index)
    if (blocks[index].bytes() > room) found.push_back({blocks[index], blocks.peer(index)});
  return found;
}

// `run` makes the even call, on blocks of `size` bytes.
template <class Sent, class Expected, class Run>
void move_in_envelopes(const Call& call, std::size_t size, const Sent& sent, const Expected& expected,
                       Run run) {
  const std::size_t room = size - sizeof(EnvelopeHeader);
  std::byte* const out = call.backing().envelopes.data();
  std::byte* const in = out + sent.size() * size;
  bool has_overflow = false;
  for (int index = 0; index < sent.size(); ++index) {
    const Buffer block = sent[index];
    const EnvelopeHeader length = block.bytes();
    std::memcpy(out + index * size, &length, sizeof length);
    if (length <= room)
      block.type.pack(block.at, block.count, out + index * size + sizeof length, call.comm());
    has_overflow |= length > room;
  }
  check(run(out, in, size));
  for (int index = 0; index < expected.size(); ++index) {
    EnvelopeHeader length = 0;
    std::memcpy(&length, in + index * size, sizeof length);
    require_equal_bytes(expected.peer(index), length, call.rank(), expected[index].bytes());
    has_overflow |= length > room;
  }
  if (has_overflow) [[unlikely]]
    move_overflow(call, longer_than(room, sent), longer_than(room, expected));
  for (int index = 0; index < expected.size(); ++index)
    if (const Buffer block = expected[index]; block.bytes() <= room)
      block.type.unpack(in + index * size + sizeof(EnvelopeHeader), block.count, block.at, call.comm());
}

}  // namespace tutti::mpi
