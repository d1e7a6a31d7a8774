#include "rma/allocations.hpp"

#include <map>

#include "base/error.hpp"
#include "base/machine.hpp"

namespace tutti::core {
namespace {

// Highest address first, so that lower_bound finds the allocation that an address may lie in.
using Allocations = std::map<std::uintptr_t, std::shared_ptr<const Allocation>, std::greater<>>;

// Guarded by process_mutex().
Allocations& allocations() { return immortal<Allocations>(); }

}  // namespace

void* allocate_shareable(std::size_t bytes) {
  // The kernel grants a shared file of any size, and kills the process that touches too much of it.
  if (bytes > host_memory_bytes())
    fail(TUTTI_SYSTEM_ERROR, "cannot allocate {} bytes: the host has only {}", bytes, host_memory_bytes());
  const auto allocation = std::make_shared<Allocation>();
  allocation->file = create_shared_file("tutti-memory", std::max<std::size_t>(bytes, 1));
  allocation->mapping = Mapping::of(allocation->file);
  const std::lock_guard lock(process_mutex());
  allocations().emplace(reinterpret_cast<std::uintptr_t>(allocation->mapping->data()), allocation);
  return allocation->mapping->data();
}

void free_shareable(void* memory) {
  // Closing the file takes the same mutex, so the entry must outlive the lock.
  Allocations::node_type entry;
  const std::lock_guard lock(process_mutex());
  entry = allocations().extract(reinterpret_cast<std::uintptr_t>(memory));
  if (!entry) fail(TUTTI_INVALID_ARGUMENT, "the pointer is not from tutti_mem_alloc, or is freed already");
}

std::shared_ptr<const Allocation> allocation_holding(const void* memory, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  const std::lock_guard lock(process_mutex());
  const auto entry = allocations().lower_bound(address);
  if (entry == allocations().end() || !entry->second->file || bytes > entry->second->mapping->size() ||
      address - entry->first > entry->second->mapping->size() - bytes)
    throw Error(TUTTI_CAUSE_FOREIGN_MEMORY,
                fmt::format("the {} bytes do not lie in one block that this process got from tutti_mem_alloc",
                            bytes));
  return entry->second;
}

}  // namespace tutti::core
