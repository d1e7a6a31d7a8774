// Device allocations that other processes map.
#pragma once

#include "host/devices.hpp"
#include "host/ipc_handle.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// Of the whole allocation that holds `pointer`.
IpcHandle export_block(const void* pointer);
// Opening a handle again gives the same address, which then has to be closed as often.
void* open_block(const IpcHandle& handle, Device device);
void close_block(void* base);

}  // namespace tutti::compat
#pragma GCC visibility pop
