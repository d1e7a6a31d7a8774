// The staging memory of one rank, as plans see it. Round k uses slot k % depth of its plan's pool.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/numbers.hpp"

namespace tutti::core {

enum class Pool : std::uint8_t {
  // The payload bytes of the flags themselves.
  line,
  // For plans in which every rank hears from every other, so that none gets ahead.
  exchange,
  // For plans with a root, whose senders run ahead of their readers.
  deep,
  // The same for short blocks, which take less time than a context switch, so that senders run further ahead.
  short_slot,
};

// A flag is a pair of cache lines that begins with a stamp and a digest.
inline constexpr std::size_t kLinePayload = kLinePair - 2 * sizeof(std::uint64_t);
inline constexpr int kFlagDepth = 128;
inline constexpr std::size_t kShortSlotBytes = 2 * kKiB;

// A stamp is a round followed by a stage.
inline constexpr int kStageBits = 16;
inline constexpr int kMaxStage = (1 << kStageBits) - 1;

// Powers of two, so that finding a slot takes no division.
constexpr int depth_of(Pool pool) {
  return pool == Pool::exchange ? 2 : pool == Pool::deep ? 16 : kFlagDepth;
}

// Staging is shared equally by the exchange pool, the deep pool and messages. A rank's spares
// are as large as one share.
constexpr std::size_t share_of_staging(std::size_t staging_bytes) {
  return round_down(staging_bytes / 3, depth_of(Pool::deep) * kPage);
}

constexpr std::size_t slot_bytes(Pool pool, std::size_t staging_bytes) {
  if (pool == Pool::line) return kLinePayload;
  if (pool == Pool::short_slot) return kShortSlotBytes;
  return share_of_staging(staging_bytes) / static_cast<std::size_t>(depth_of(pool));
}

}  // namespace tutti::core
