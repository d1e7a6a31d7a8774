#include "host/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "host/failure.hpp"
#include "host/fork.hpp"

namespace tutti::compat {
namespace {

constexpr std::size_t kAlignment = 256;
// Windows gain nothing on buffers that fit the caches.
constexpr std::size_t kLeastShareable = 1 << 20;
// Each holds a descriptor, and a process usually may have 1024.
constexpr int kMostShareable = 256;

// Freed blocks keep their addresses for a while, so that a late use is found.
constexpr std::size_t kMostRetainedBlocks = 32;
constexpr std::size_t kMostRetainedBytes = 32 << 20;

bool is_allocation(const Block& block) {
  return block.place != Place::registered && block.place != Place::mapped && block.place != Place::imported;
}

// A pointer at or a little past an allocation's end belongs to no other.
std::size_t padded_size(std::size_t bytes) { return (bytes / kAlignment + 1) * kAlignment; }

std::size_t page_size() { return sysconf(_SC_PAGESIZE); }
std::size_t whole_pages(std::size_t bytes) { return (bytes + page_size() - 1) / page_size() * page_size(); }

// A device allocation shares no page with anything else, so that its pages can be replaced.
void* allocate_private(std::size_t bytes, Place place) {
  return place == Place::device ? std::aligned_alloc(page_size(), whole_pages(bytes))
                                : std::aligned_alloc(kAlignment, bytes);
}

// Its pages may be kept for longer, but its handle must not open any more.
void withdraw(const Block& block) {
  if (block.place == Place::device && block.shared_base != nullptr &&
      block.generation == process_generation())
    tutti_mem_withdraw(block.shared_base);
}

struct Entry {
  Block block;
  std::shared_ptr<void> owner;
};

struct Blocks {
  const Block* holding(const void* pointer) const {
    const auto entry = by_address.lower_bound(pointer);
    if (entry == by_address.end()) return nullptr;
    const Block& block = entry->second.block;
    return Range{block.base, is_allocation(block) ? padded_size(block.bytes) : block.bytes}.holds(pointer, 1)
               ? &block
               : nullptr;
  }

  // Those that make room go to `dropped`, since freeing them takes a lock of the library.
  void retain(const Entry& entry, std::vector<Entry>& dropped) {
    if (!is_allocation(entry.block) || entry.block.bytes > kMostRetainedBytes) return;
    retained_bytes += retained.emplace_back(entry).block.bytes;
    for (; retained.size() > kMostRetainedBlocks || retained_bytes > kMostRetainedBytes; retained.pop_front())
      retained_bytes -= dropped.emplace_back(std::move(retained.front())).block.bytes;
  }

  bool was_freed(const void* pointer) const {
    return std::ranges::any_of(retained, [&](const Entry& entry) {
      return Range{entry.block.base, entry.block.bytes}.holds(pointer, 1);
    });
  }

  bool overlaps(const void* pointer, std::size_t bytes) const {
    const auto entry = by_address.upper_bound(static_cast<const std::byte*>(pointer) + bytes);
    return entry != by_address.end() &&
           std::less<const void*>()(pointer, entry->second.block.base + entry->second.block.bytes);
  }

  ForkSafeMutex mutex;
  // Highest first, so that lower_bound finds the block that an address may lie in.
  std::map<const void*, Entry, std::greater<>> by_address;
  std::deque<Entry> retained;
  std::size_t retained_bytes = 0;
};

Blocks& blocks() {
  static auto* const all = new Blocks;
  return *all;
}

std::atomic<int> shareable_blocks{0};

void require_room(std::size_t bytes) {
  if (bytes > total_memory())
    fail(Fault::no_memory, "cannot allocate {} bytes: the host has only {}", bytes, total_memory());
}

}  // namespace

std::shared_ptr<void> allocate_pages(std::size_t bytes) {
  require_room(bytes);
  void* memory = nullptr;
  if (tutti_mem_alloc(&memory, bytes) != TUTTI_OK) throw Failure(Fault::no_memory, tutti_last_error());
  shareable_blocks.fetch_add(1, std::memory_order_relaxed);
  return {memory, [](void* pages) {
            tutti_mem_free(pages);
            shareable_blocks.fetch_sub(1, std::memory_order_relaxed);
          }};
}

void* allocate(std::size_t bytes, Place place, Device device, bool for_windows) {
  if (bytes == 0) return nullptr;
  require_room(bytes);
  const std::size_t padded = padded_size(bytes);
  const bool is_shared = place == Place::device && (for_windows || bytes >= kLeastShareable) &&
                         shareable_blocks.load(std::memory_order_relaxed) < kMostShareable;
  const auto owner =
      is_shared ? allocate_pages(padded) : std::shared_ptr<void>(allocate_private(padded, place), std::free);
  auto* const base = static_cast<std::byte*>(owner.get());
  if (base == nullptr) fail(Fault::no_memory, "cannot allocate {} bytes", bytes);
  add_block({base, bytes, place, device, is_shared ? base : nullptr}, owner);
  return base;
}

std::byte* move_to_shared_pages(const Block& block) {
  const std::size_t bytes = whole_pages(padded_size(block.bytes));
  const std::shared_ptr<void> pages = allocate_pages(bytes);
  std::memcpy(pages.get(), block.base, block.bytes);
  const std::lock_guard lock(blocks().mutex);
  const auto found = blocks().by_address.find(block.base);
  if (found == blocks().by_address.end()) fail(Fault::bad_value, "the memory has been freed");
  Entry& entry = found->second;
  // The heap must get private pages back.
  entry.owner = std::shared_ptr<void>(block.base, [heap = entry.owner, pages, bytes](void* base) {
    static_cast<void>(
        mmap(base, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
  });
  // With an old size of 0, this makes a second mapping of the same pages.
  if (mremap(pages.get(), 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, block.base) == MAP_FAILED)
    fail(Fault::no_memory, "cannot share the memory: {}", std::strerror(errno));
  entry.block.generation = process_generation();
  return entry.block.shared_base = static_cast<std::byte*>(pages.get());
}

void add_block(const Block& block, std::shared_ptr<void> owner) {
  const std::lock_guard lock(blocks().mutex);
  if (blocks().overlaps(block.base, block.bytes))
    fail(Fault::already_registered, "the {} bytes overlap memory that is allocated, registered or mapped",
         block.bytes);
  blocks().by_address.emplace(block.base, Entry{block, std::move(owner)});
}

std::shared_ptr<void> remove_block(const void* base, Place place, Place other_place) {
  std::vector<Entry> dropped;
  std::unique_lock lock(blocks().mutex);
  const Block* const block = blocks().holding(base);
  const Fault fault = place == Place::registered ? Fault::not_registered : Fault::bad_value;
  if (block == nullptr)
    fail(fault, "the memory at {} was freed already, or never came from this runtime", base);
  if (block->base != base)
    fail(fault, "the pointer lies {} bytes into its block; pass the start",
         static_cast<const std::byte*>(base) - block->base);
  if (block->place != place && block->place != other_place)
    fail(fault, "the memory at {} is of another kind; release it with the call that matches its origin",
         base);
  const Entry entry = std::move(blocks().by_address.extract(base).mapped());
  blocks().retain(entry, dropped);
  lock.unlock();
  withdraw(entry.block);
  return entry.owner;
}

std::shared_ptr<void> remove_blocks_of(Device device) {
  auto removed = std::make_shared<std::vector<Entry>>();
  std::unique_lock lock(blocks().mutex);
  std::erase_if(blocks().by_address, [&](const auto& entry) {
    const bool is_removed = entry.second.block.device.physical == device.physical;
    if (is_removed) removed->push_back(entry.second);
    return is_removed;
  });
  lock.unlock();
  for (const Entry& entry : *removed) withdraw(entry.block);
  return removed;
}

std::optional<Block> block_at(const void* pointer) {
  const std::lock_guard lock(blocks().mutex);
  const Block* const block = blocks().holding(pointer);
  return block == nullptr ? std::nullopt : std::optional(*block);
}

bool has_blocks_within(const void* pointer, std::size_t bytes) {
  const std::lock_guard lock(blocks().mutex);
  return blocks().overlaps(pointer, bytes);
}

void* accessible(const void* pointer, std::size_t bytes, const char* name) {
  if (bytes == 0) return const_cast<void*>(pointer);
  if (pointer == nullptr) fail(Fault::null_pointer, "{} is NULL but must hold {} bytes", name, bytes);
  const std::lock_guard lock(blocks().mutex);
  const Block* const block = blocks().holding(pointer);
  if (block == nullptr && blocks().was_freed(pointer))
    fail(Fault::bad_value, "{} lies in memory that has been freed", name);
  if (block == nullptr) return const_cast<void*>(pointer);
  // Such pages are not copied by a fork.
  if (block->shared_base != nullptr && block->generation != process_generation())
    fail(Fault::bad_value, "{} lies in device memory of the parent of this forked process; allocate anew",
         name);
  const std::size_t offset = static_cast<const std::byte*>(pointer) - block->base;
  std::size_t room = block->bytes - std::min(offset, block->bytes);
  if (bytes <= room) return (block->shared_base != nullptr ? block->shared_base : block->base) + offset;

  // Pages that are mapped side by side make one buffer.
  for (const Block* next = block; next->place == Place::mapped && room < bytes; room += next->bytes) {
    next = blocks().holding(next->base + next->bytes);
    if (next == nullptr || next->place != Place::mapped) break;
  }
  if (bytes > room)
    fail(Fault::bad_value, "{} must hold {} bytes, but it lies {} bytes into an allocation of {}", name,
         bytes, offset, block->bytes);
  return const_cast<void*>(pointer);
}

std::size_t total_memory() {
  static const std::size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

std::size_t free_memory(Device device) {
  std::size_t left = total_memory();
  const std::lock_guard lock(blocks().mutex);
  for (const auto& [base, entry] : blocks().by_address)
    if (entry.block.is_on_device() && entry.block.device.physical == device.physical)
      left -= std::min(left, entry.block.bytes);
  return left;
}

}  // namespace tutti::compat
