// Binds a plan to a message size.
#pragma once

#include <cstddef>
#include <optional>

#include "plan/plan.hpp"
#include "plan/topology.hpp"

namespace tutti::core {

// Round k moves bytes [k * piece_bytes, (k + 1) * piece_bytes) of every block.
struct Geometry {
  // The longest block, after slicing.
  std::size_t block_bytes = 0;
  // Also the size of a cell.
  std::size_t piece_bytes = 0;
  // The call's buffers exceed the shared cache, so its output is best written past it.
  bool beyond_cache = false;
  // Between distant cores, its cells are best written past the cache too.
  bool streams_to_far_peers = false;

  std::size_t rounds() const { return block_bytes == 0 ? 1 : divide_up(block_bytes, piece_bytes); }
};

// `bytes` is the longest block before slicing. Empty if the plan's cells cannot hold the message.
std::optional<Geometry> fit(const Outline& outline, std::size_t bytes, const Topology& topology);

}  // namespace tutti::core
