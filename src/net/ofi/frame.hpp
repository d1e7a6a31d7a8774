// What travels in one libfabric message, and the buffers that hold one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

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

class OfiLink;

// Registered memory for one frame.
struct Chunk {
  // The provider's own (FI_CONTEXT2). It comes first, so that a completion's context is the chunk.
  std::array<void*, 8> context{};
  std::byte* data = nullptr;
  void* registration = nullptr;
  bool for_receiving = false;
  // Set while it is being sent.
  OfiLink* sender = nullptr;
};

}  // namespace tutti::core::ofi
