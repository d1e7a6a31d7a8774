#include <bit>

#include "api/submission.hpp"
#include "comm/window_calls.hpp"
#include "rma/exports.hpp"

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
    if (memory == nullptr) return;
    const auto allocation = find_allocation(memory, 0);
    free_shareable(memory);
    if (allocation) withdraw_allocation(*allocation);
  });
}

tutti_status tutti_mem_export(void* memory, tutti_mem_key* key) {
  return guard([&] {
    require(key, "key") = {};
    *key = std::bit_cast<tutti_mem_key>(export_allocation(*allocation_holding(memory, 1)));
  });
}

tutti_status tutti_mem_withdraw(void* memory) {
  return guard([&] { withdraw_allocation(*allocation_holding(memory, 1)); });
}

tutti_status tutti_mem_import(void** memory, size_t* bytes, const tutti_mem_key* key) {
  return guard([&] {
    result(memory, "memory");
    require(bytes, "bytes") = 0;
    const std::span<std::byte> block = import_allocation(std::bit_cast<Secret>(require(key, "key")));
    *memory = block.data();
    *bytes = block.size();
  });
}

tutti_status tutti_mem_close(void* memory) {
  return guard([&] {
    if (memory != nullptr) close_import(memory);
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

tutti_status tutti_window_address(tutti_comm* comm, tutti_window* window, int peer, void** memory) {
  return guard([&] {
    void*& address = result(memory, "memory");
    const Communicator& state = *require_own(comm).state;
    require_range("the peer", peer, 0, state.topology.ranks() - 1);
    address = state.rma.windows.find(reinterpret_cast<Window*>(window))->views[peer].base;
  });
}

tutti_status tutti_inspect_wait(tutti_comm* comm, const uint64_t* counter, uint64_t least, int peer,
                                double seconds, const char* purpose) {
  return guard([&] {
    Communicator& state = *require_own(comm).state;
    require_range("the peer", peer, 0, state.topology.ranks() - 1);
    const std::atomic_ref count(const_cast<uint64_t&>(require(counter, "counter")));
    state.watchdog.inspect_poll(peer, Seconds(seconds), &require(purpose, "purpose"),
                                [&] { return count.load(std::memory_order_acquire) >= least; });
  });
}
