#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti::core {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;
inline constexpr std::size_t kGiB = 1024 * kMiB;

inline constexpr std::size_t kCacheLine = 64;
// Prefetchers fetch lines in aligned pairs, so data with different writers stays two lines apart.
inline constexpr std::size_t kLinePair = 2 * kCacheLine;
inline constexpr std::size_t kPage = 4 * kKiB;
inline constexpr std::size_t kHugePage = 2 * kMiB;
// Processes have 47 bits of address space, so no buffer is larger.
inline constexpr std::size_t kMaxBufferBytes = std::size_t{1} << 47;

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit; }
constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return divide_up(value, unit) * unit; }
constexpr std::size_t round_down(std::size_t value, std::size_t unit) { return value / unit * unit; }

// Folds `value` into a running hash. It is one-to-one in each argument, so two histories that differ
// in one value never collide. It guards against accidents only.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  const std::uint64_t product = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return product ^ (product >> 29);
}

}  // namespace tutti::core
