#pragma once

#include <algorithm>
#include <cstddef>

namespace tutti::core {

struct Extent {
  std::size_t offset;
  std::size_t bytes;
};

// Where the blocks of a buffer lie: at equal strides, or as `table` says.
struct Layout {
  std::byte* base = nullptr;
  std::size_t stride = 0;
  // From `base` to the end of the last block.
  std::size_t reach = 0;
  const Extent* table = nullptr;

  std::size_t offset(int block) const { return table != nullptr ? table[block].offset : block * stride; }
  std::size_t bytes(int block) const {
    if (table != nullptr) return table[block].bytes;
    return std::min(stride, reach - std::min(reach, block * stride));
  }
};

}  // namespace tutti::core
