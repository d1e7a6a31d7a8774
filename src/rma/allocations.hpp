// Shareable memory. It belongs to the process, not to a communicator.
#pragma once

#include <cstddef>
#include <memory>

#include "shm/shared_memory.hpp"

namespace tutti::core {

struct Allocation {
  Descriptor file;
  std::shared_ptr<Mapping> mapping;
};

void* allocate_shareable(std::size_t bytes);
// Windows keep the pages alive until they are deregistered.
void free_shareable(void* memory);
std::shared_ptr<const Allocation> allocation_holding(const void* memory, std::size_t bytes);

}  // namespace tutti::core
