// Binds a plan to a message size.
#pragma once

#include <cstddef>
#include <optional>

#include "plan/plan.hpp"
#include "plan/topology.hpp"

namespace tutti::core {

// Round k moves bytes [k * round_bytes, (k + 1) * round_bytes) of every block.
struct Geometry {
  // The longest block, after slicing.
  std::size_t block_bytes = 0;
  std::size_t piece_bytes = 0;
  std::size_t round_bytes = 0;
  // Of spares too. It holds a piece of a partial sum.
  std::size_t cell_bytes = 0;
  // The call's buffers exceed the shared cache, so its output is best written past it.
  bool beyond_cache = false;
  // But this much of each block, which is written last and which a program reads first, is best cached.
  std::size_t cached_front = 0;
  // The rounds run from last to first. A program writes its input from the front, so only the end is still
  // cached.
  bool backwards = false;
  // Between distant cores, its cells are best written past the cache too.
  bool streams_to_far_peers = false;
  // Ranks that have several threads use them.
  bool is_worth_threads = false;

  std::size_t rounds() const { return block_bytes == 0 ? 1 : divide_up(block_bytes, round_bytes); }
  std::size_t first_offset() const { return backwards ? (rounds() - 1) * round_bytes : 0; }
};

constexpr std::size_t slice_bytes(std::size_t bytes, int slices) {
  return slices == 1 ? bytes : round_up(divide_up(bytes, slices), kCacheLine);
}

// `bytes` is the longest block before slicing, and a partial sum is `widening` times as large as its inputs.
// Empty if the plan's cells cannot hold the message.
std::optional<Geometry> fit(const Outline& outline, std::size_t bytes, int widening,
                            const Topology& topology);

}  // namespace tutti::core
