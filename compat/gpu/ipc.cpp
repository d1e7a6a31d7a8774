#include <bit>

#include "gpu/common.hpp"
#include "host/ipc_event.hpp"
#include "host/ipc_memory.hpp"

using namespace tutti::compat;
using namespace tutti::compat::gpu;

Status GPU(IpcGetMemHandle)(GPU(IpcMemHandle_t) * handle, void* memory) {
  return guard([&] {
    require(handle, "handle") = {};
    *handle = std::bit_cast<GPU(IpcMemHandle_t)>(export_block(memory));
  });
}

Status GPU(IpcOpenMemHandle)(void** memory, GPU(IpcMemHandle_t) handle, unsigned flags) {
  return guard([&] {
    require(memory, "memory") = nullptr;
    if (flags > GPU(IpcMemLazyEnablePeerAccess))
      fail(Fault::bad_value, "the flags are {}; give " GPU_PREFIX "IpcMemLazyEnablePeerAccess", flags);
    *memory = open_block(std::bit_cast<IpcHandle>(handle), current_device(kVendor));
  });
}

Status GPU(IpcCloseMemHandle)(void* memory) {
  return guard([&] { close_block(memory); });
}

Status GPU(IpcGetEventHandle)(GPU(IpcEventHandle_t) * handle, GPU(Event_t) event) {
  return guard([&] {
    require(handle, "handle") = {};
    const auto shared = std::dynamic_pointer_cast<IpcEvent>(events().find(event));
    if (!shared)
      fail(Fault::bad_value, "the event cannot be exported; create it with " GPU_PREFIX
                             "EventInterprocess and " GPU_PREFIX "EventDisableTiming");
    *handle = std::bit_cast<GPU(IpcEventHandle_t)>(shared->handle());
  });
}

Status GPU(IpcOpenEventHandle)(GPU(Event_t) * event, GPU(IpcEventHandle_t) handle) {
  return guard([&] {
    require(event, "event") = nullptr;
    *event = events().add<GPU(Event_t)>(IpcEvent::open(std::bit_cast<IpcHandle>(handle)));
  });
}
