#include "host/memory.hpp"
#include "nccl/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::nccl;

std::shared_ptr<Window> nccl::window_of(ncclComm_t comm, ncclWindow_t handle) {
  auto window = windows().find(handle);
  if (window->owner != comms().find(comm)->windows.get())
    fail(Fault::bad_value, "the window belongs to another communicator");
  return window;
}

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
    *window = static_cast<ncclWindow_t>(owner->windows->add(owner->rank, memory, bytes, owner->blocking));
    return owner->blocking;
  });
}

ncclResult_t pncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return guard([&] {
    if (window == nullptr) return;
    window_of(comm, window);
    Windows::drop(window);
  });
}

ncclResult_t pncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void** memory) {
  return guard([&] { require(memory, "memory") = window_of(comm, window)->range.memory; });
}
