#include <algorithm>

#include "acl/pages.hpp"
#include "hccl/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::hccl;

// Each rank activates memory by itself, but peers can only map what all register together. So these four keep
// HCCL's rules, and calls on such memory go through staging.

HcclResult HcclCommSetMemoryRange(HcclComm comm, void* addresses, size_t bytes, size_t /*alignment*/,
                                  uint64_t /*flags*/) {
  return guard([&] {
    const auto owner = comms().find(comm);
    acl::require_reserved(&require(static_cast<char*>(addresses), "addresses"), bytes);
    const std::lock_guard lock(owner->mutex);
    if (!owner->memory_ranges.emplace(addresses, Range{addresses, bytes}).second)
      fail(Fault::misuse, "the range is set already");
  });
}

HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void* addresses) {
  return guard([&] {
    const auto owner = comms().find(comm);
    const std::lock_guard lock(owner->mutex);
    const auto entry = owner->memory_ranges.find(&require(static_cast<char*>(addresses), "addresses"));
    if (entry == owner->memory_ranges.end())
      fail(Fault::bad_value, "no range of this communicator begins at {}", addresses);
    if (std::ranges::any_of(owner->active_memory,
                            [&](void* memory) { return entry->second.holds(memory, 1); }))
      fail(Fault::misuse, "memory in the range is active; call HcclCommDeactivateCommMemory first");
    owner->memory_ranges.erase(entry);
  });
}

HcclResult HcclCommActivateCommMemory(HcclComm comm, void* memory, size_t bytes, size_t /*offset*/,
                                      aclrtDrvMemHandle pages, uint64_t /*flags*/) {
  return guard([&] {
    const auto owner = comms().find(comm);
    require(static_cast<char*>(memory), "memory");
    acl::physical_pages().find(pages);
    const std::lock_guard lock(owner->mutex);
    if (std::ranges::none_of(owner->memory_ranges,
                             [&](const auto& entry) { return entry.second.holds(memory, bytes); }))
      fail(Fault::bad_value, "the {} bytes at {} lie in no range from HcclCommSetMemoryRange", bytes, memory);
    if (!owner->active_memory.insert(memory).second) fail(Fault::misuse, "the memory is active already");
  });
}

HcclResult HcclCommDeactivateCommMemory(HcclComm comm, void* memory) {
  return guard([&] {
    const auto owner = comms().find(comm);
    const std::lock_guard lock(owner->mutex);
    if (owner->active_memory.erase(&require(static_cast<char*>(memory), "memory")) == 0)
      fail(Fault::bad_value, "no active memory of this communicator begins at {}", memory);
  });
}

HcclResult HcclCommSymWinRegister(HcclComm comm, void* memory, uint64_t bytes, HcclCommSymWindow* window,
                                  uint32_t /*flags*/) {
  return guard_deferred([&] {
    require(window, "window") = nullptr;
    const auto owner = comms().find(comm);
    *window = owner->windows->add(owner->rank, memory, bytes, true);
  });
}

HcclResult HcclCommSymWinDeregister(HcclCommSymWindow window) {
  return guard([&] { Windows::drop(window); });
}

HcclResult HcclCommSymWinGet(HcclComm comm, void* memory, size_t bytes, HcclCommSymWindow* window,
                             size_t* offset) {
  return guard([&] {
    const auto owner = comms().find(comm);
    require(static_cast<char*>(memory), "memory");
    require(window, "window") = windows().find_if([&](const Window& candidate) {
      return candidate.owner == owner->windows.get() && candidate.range.holds(memory, bytes);
    });
    if (*window == nullptr)
      fail(Fault::not_found, "the {} bytes at {} lie in no window of this communicator", bytes, memory);
    require(offset, "offset") = windows().find(*window)->range.offset_of(memory);
  });
}
