#include "rma/allocations.hpp"

#include <atomic>
#include <map>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/numbers.hpp"

namespace tutti::core {
namespace {

// Highest address first, so that lower_bound finds the allocation that an address may lie in.
using Allocations = std::map<std::uintptr_t, std::shared_ptr<const Allocation>, std::greater<>>;

// Guarded by process_mutex().
Allocations& allocations() { return immortal<Allocations>(); }

constinit std::atomic<bool> has_allocations = false;

// It lies in the file's last line.
std::atomic<bool>& freed_mark_of(const Mapping& allocation) {
  return *reinterpret_cast<std::atomic<bool>*>(allocation.data() + allocation.size() - kCacheLine);
}

}  // namespace

void* allocate_shareable(std::size_t bytes) {
  // The kernel grants a shared file of any size, and kills the process that touches too much of it.
  if (bytes > host_memory_bytes())
    fail(TUTTI_SYSTEM_ERROR, "cannot allocate {} bytes: the host has only {}", bytes, host_memory_bytes());
  const auto allocation = std::make_shared<Allocation>();
  allocation->file = create_shared_file("tutti-memory", round_up(bytes, kPage) + kPage);
  allocation->bytes = bytes;
  allocation->mapping = Mapping::of(allocation->file);
  const std::lock_guard lock(process_mutex());
  allocations().emplace(reinterpret_cast<std::uintptr_t>(allocation->mapping->data()), allocation);
  has_allocations.store(true, std::memory_order_relaxed);
  return allocation->mapping->data();
}

void free_shareable(void* memory) {
  std::unique_lock lock(process_mutex());
  const auto entry = allocations().extract(reinterpret_cast<std::uintptr_t>(memory));
  has_allocations.store(!allocations().empty(), std::memory_order_relaxed);
  // Closing the file takes the same mutex.
  lock.unlock();
  if (!entry) fail(TUTTI_INVALID_ARGUMENT, "the pointer is not from tutti_mem_alloc, or is freed already");
  const Allocation& allocation = *entry.mapped();
  // A forked child leaves its parent's memory as it is.
  if (allocation.file) freed_mark_of(*allocation.mapping).store(true, std::memory_order_relaxed);
}

bool has_shareable_memory() { return has_allocations.load(std::memory_order_relaxed); }

std::shared_ptr<const Allocation> find_allocation(const void* memory, std::size_t bytes) {
  if (!has_shareable_memory()) return nullptr;
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  const std::lock_guard lock(process_mutex());
  const auto entry = allocations().lower_bound(address);
  if (entry == allocations().end() || !entry->second->file || bytes > entry->second->bytes ||
      address - entry->first > entry->second->bytes - bytes)
    return nullptr;
  return entry->second;
}

std::shared_ptr<const Allocation> allocation_holding(const void* memory, std::size_t bytes) {
  if (auto allocation = find_allocation(memory, bytes)) return allocation;
  throw Error(
      TUTTI_CAUSE_FOREIGN_MEMORY,
      fmt::format("the {} bytes do not lie in one block that this process got from tutti_mem_alloc", bytes));
}

bool has_been_freed(const Mapping& allocation) {
  return freed_mark_of(allocation).load(std::memory_order_relaxed);
}

}  // namespace tutti::core
