#include "host/memory.hpp"
#include "nccl/window_view.hpp"

using namespace tutti::compat;
using namespace tutti::compat::nccl;

ncclResult_t pncclMemAlloc(void** memory, size_t bytes) {
  return guard([&] {
    require(memory, "memory") = nullptr;
    *memory = allocate(bytes, Place::device, current_device(kVendor), true);
  });
}

ncclResult_t pncclMemFree(void* memory) {
  return guard([&] { release(memory, Place::device, Place::device); });
}

// Peers cannot map what one rank registers by itself, so this only keeps the handle.
ncclResult_t pncclCommRegister(ncclComm_t comm, void* memory, size_t bytes, void** handle) {
  return guard([&] {
    require(handle, "handle") = nullptr;
    const auto owner = ready_comm(comm);
    accessible(memory, bytes, "the buffer");
    const std::lock_guard lock(owner->mutex);
    *handle = *owner->registrations.insert(new_handle()).first;
  });
}

ncclResult_t pncclCommDeregister(ncclComm_t comm, void* handle) {
  return guard([&] {
    const auto owner = comms().find(comm);
    const std::lock_guard lock(owner->mutex);
    if (handle != nullptr && owner->registrations.erase(handle) == 0)
      fail(Fault::misuse, "the handle is not registered with this communicator");
  });
}

ncclResult_t pncclCommWindowRegister(ncclComm_t comm, void* memory, size_t bytes, ncclWindow_t* window,
                                     int /*flags*/) {
  return guard_background([&] {
    require(window, "window") = nullptr;
    const auto owner = ready_comm(comm);
    *window = WindowView::open(*owner, memory, bytes);
    return owner->blocking;
  });
}

ncclResult_t pncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return guard([&] {
    if (window != nullptr) WindowView::close(*comms().find(comm), window);
  });
}

ncclResult_t pncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void** memory) {
  return guard([&] {
    require(memory, "memory") = WindowView::of(*comms().find(comm), window)->window().range.memory;
  });
}

ncclResult_t pncclGetLsaDevicePointer(ncclWindow_t window, size_t offset, int lsa_peer, void** memory) {
  return guard([&] {
    require(memory, "memory") = nullptr;
    *memory = WindowView::of(window)->address_in_team(lsa_peer, offset);
  });
}

ncclResult_t pncclGetPeerDevicePointer(ncclWindow_t window, size_t offset, int peer, void** memory) {
  return guard([&] {
    require(memory, "memory") = nullptr;
    *memory = WindowView::of(window)->address_in_world(peer, offset);
  });
}
