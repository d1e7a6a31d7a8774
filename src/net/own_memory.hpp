// The memory that Tutti has mapped itself, and whose addresses therefore keep their pages until Tutti unmaps
// them. Nothing reports every way in which other memory can lose its pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace tutti::core {

struct AddressRange {
  static AddressRange of(std::span<const std::byte> memory) {
    const auto first = reinterpret_cast<std::uintptr_t>(memory.data());
    return {first, first + memory.size()};
  }

  bool contains(AddressRange other) const { return begin <= other.begin && other.end <= end; }

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

// Expires before the memory is unmapped.
using MemoryLife = std::weak_ptr<const AddressRange>;

// Only for shared mappings, since a fork may move a process off its private pages.
void add_own_memory(std::span<const std::byte> mapping) noexcept;
void remove_own_memory(std::span<const std::byte> mapping) noexcept;
// It has expired already unless one such mapping holds the whole range.
MemoryLife life_of_own_memory(AddressRange range);

}  // namespace tutti::core
