// Shareable memory that processes map by a key, with no communicator between them.
#pragma once

#include <span>

#include "net/secret.hpp"
#include "rma/allocations.hpp"

namespace tutti::core {

Secret export_allocation(const Allocation& allocation);
void withdraw_allocation(const Allocation& allocation);

std::span<std::byte> import_allocation(const Secret& key);
void close_import(void* memory);

}  // namespace tutti::core
