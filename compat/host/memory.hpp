// Every block that a program has allocated or registered, so that misuse is found.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "host/devices.hpp"
#include "host/fork.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

enum class Place : std::uint8_t { device, managed, pinned, registered, mapped, imported };

struct Range {
  std::size_t offset_of(const void* pointer) const {
    return reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(memory);
  }
  bool holds(const void* pointer, std::size_t length) const {
    return offset_of(pointer) <= bytes && length <= bytes - offset_of(pointer);
  }

  void* memory;
  std::size_t bytes;
};

struct Block {
  bool is_on_device() const {
    return place == Place::device || place == Place::mapped || place == Place::imported;
  }

  std::byte* base = nullptr;
  std::size_t bytes = 0;
  Place place = Place::device;
  Device device{};
  // Where the library knows these pages, if peers can map them.
  std::byte* shared_base = nullptr;
  unsigned generation = process_generation();
};

// Null for no bytes.
// Peers can map long device allocations, and those that are `for_windows`.
void* allocate(std::size_t bytes, Place place, Device device, bool for_windows = false);
// Programs free a buffer right after the call that uses it, so this first waits for its device. Takes NULL.
void release(void* memory, Place place, Place other_place);
// Pages that peers can map, for `add_block`.
std::shared_ptr<void> allocate_pages(std::size_t bytes);
// Puts such pages under a device allocation, which keeps its address and its contents. Nothing may write to
// it meanwhile. Returns its new `shared_base`.
std::byte* move_to_shared_pages(const Block& block);
// `owner` lives as long as the block.
void add_block(const Block& block, std::shared_ptr<void> owner);

// Forgets the block that begins there, which must be of one of the two places. Its pages last as long as the
// result.
std::shared_ptr<void> remove_block(const void* base, Place place, Place other_place);
// The same for all that were made on the device.
std::shared_ptr<void> remove_blocks_of(Device device);

// Empty for ordinary memory.
std::optional<Block> block_at(const void* pointer);
bool has_blocks_within(const void* pointer, std::size_t bytes);

// Fails if so many bytes would overrun the block. Returns the address under which the library knows them.
void* accessible(const void* pointer, std::size_t bytes, const char* name);

std::size_t total_memory();
std::size_t free_memory(Device device);

}  // namespace tutti::compat
#pragma GCC visibility pop
