#include "api/submission.hpp"
#include "comm/window_calls.hpp"

using namespace tutti::api;
using namespace tutti::core;

tutti_status tutti_mem_alloc(void** memory, size_t bytes) {
  return guard([&] {
    void*& handle = result(memory, "memory");
    handle = allocate_shareable(bytes);
  });
}

tutti_status tutti_mem_free(void* memory) {
  return guard([&] {
    if (memory != nullptr) free_shareable(memory);
  });
}

tutti_status tutti_window_register(tutti_comm* comm, tutti_window** window, void* memory, size_t bytes) {
  return guard([&] {
    result(window, "window");
    const auto deliver = [window](const std::shared_ptr<Window>& made) {
      *window = reinterpret_cast<tutti_window*>(made.get());
    };
    require_own(comm).state->watchdog.share_shortage([&] {
      run_or_group<WindowRegistration>(comm, WindowRegistration::Request{memory, bytes, deliver});
    });
  });
}

tutti_status tutti_window_deregister(tutti_comm* comm, tutti_window* window) {
  return guard([&] {
    run_or_group<WindowDeregistration>(
        comm, require_own(comm).state->rma.windows.find(reinterpret_cast<Window*>(window)));
  });
}
