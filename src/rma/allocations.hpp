// Shareable memory. It belongs to the process, not to a communicator.
#pragma once

#include <cstddef>
#include <memory>

#include "shm/shared_memory.hpp"

namespace tutti::core {

struct Allocation {
  Descriptor file;
  std::shared_ptr<Mapping> mapping;
  // Those that were asked for. The file is longer.
  std::size_t bytes = 0;
};

void* allocate_shareable(std::size_t bytes);
// Windows keep the pages alive until they are deregistered.
void free_shareable(void* memory);
bool has_shareable_memory();
// Null unless one allocation of this process holds the whole range.
std::shared_ptr<const Allocation> find_allocation(const void* memory, std::size_t bytes);
std::shared_ptr<const Allocation> allocation_holding(const void* memory, std::size_t bytes);
// Of any process's allocation.
bool has_been_freed(const Mapping& allocation);

}  // namespace tutti::core
