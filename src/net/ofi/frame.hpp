// What travels in one libfabric message, and the buffers that hold one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/numbers.hpp"

namespace tutti::core::ofi {

// The most that a frame may hold, header included.
inline constexpr std::size_t kFrameBytes = 64 * kKiB;
// How far a writer may be ahead of its reader.
inline constexpr std::uint32_t kWindowBytes = kMiB;

// A place in a stream. It wraps round, which is sound because those compared are about a window apart.
using Position = std::uint32_t;
// Close to the wrap, so that the rare case is a common one.
inline constexpr Position kStreamStart = -Position{100'000};

constexpr bool precedes(Position first, Position second) {
  return static_cast<std::int32_t>(first - second) < 0;
}

enum class FrameKind : std::uint8_t {
  data,
  // Only a header.
  receipt,
  // Asks for a receipt once all before its position has arrived. It carries the sender's name.
  probe,
  // The sender is closing, and its stream ends at this position.
  close,
  // The length of a long block that its sender would write in place, and then the data that comes before it.
  offer,
  // A Grant for the block that was offered. One without bytes declines it.
  grant,
  // Says that a granted block is in place, where the write itself cannot.
  notice,
  // A RemoteMemory that long frames may be written to.
  area,
};

// Small, because some providers inject no more than 64 bytes.
struct FrameHeader {
  std::uint64_t key;
  // How much the sender had written before this frame.
  Position position;
  // How much of the opposite stream the sender holds, and how much of that it has read.
  Position arrived;
  Position consumed;
  std::uint16_t source;
  std::uint8_t lane;
  FrameKind kind;
};
static_assert(sizeof(FrameHeader) == 24);

// The 32 bits that tell a rank which write has landed in its memory.
using Notice = std::uint32_t;

// Memory that a rank lets one peer write to.
struct RemoteMemory {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
  std::uint32_t bytes = 0;
  Notice notice = 0;
};

// A notice that a write stores after its bytes, in the mailbox of its reader's area.
struct Letter {
  Notice notice;
  // Counts from 1. It arrives last.
  std::uint32_t number;
};

struct Grant {
  RemoteMemory memory;
  // Of the block in its stream. A block that is written in place takes up one position, whatever its length.
  std::uint64_t position;
};

template <class Value>
std::span<const std::byte> bytes_of_value(const Value& value) {
  return std::as_bytes(std::span(&value, 1));
}

class OfiLink;

// Registered memory for one frame. It also stands for the send or write that it is part of.
struct Chunk {
  // The provider's own (FI_CONTEXT2). It comes first, so that a completion's context is the chunk.
  std::array<void*, 8> context{};
  std::byte* data = nullptr;
  void* registration = nullptr;
  bool for_receiving = false;
  // Set while it is being sent.
  OfiLink* sender = nullptr;
  Letter letter{};
};

}  // namespace tutti::core::ofi
