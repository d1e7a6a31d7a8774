// __device__ and __constant__ variables, of which each device has a copy.
#pragma once

#include "host/memory.hpp"

namespace tutti::compat::kernel {

// Fails unless `initial` is a symbol. The copy is made when it is first needed.
Range copy_of_symbol(const void* initial, Device device);
// Gives the device's copies their first values again.
void reset_symbols(Device device);

}  // namespace tutti::compat::kernel
