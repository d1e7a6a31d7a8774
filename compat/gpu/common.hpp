// CUDA and HIP differ mostly in their prefix, so this folder is compiled once for each.
#pragma once

#ifdef TUTTI_API_IS_HIP
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#define GPU_PREFIX "hip"
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#define GPU_PREFIX "cuda"
#endif

#include "host/capture.hpp"

namespace tutti::compat::gpu {

using Status = GPU(Error_t);

#ifdef TUTTI_API_IS_HIP
inline constexpr Vendor kVendor = Vendor::hip;
#else
inline constexpr Vendor kVendor = Vendor::cuda;
#endif

Status status_of(Fault fault);
// Makes it this thread's last error, unless it is a success.
Status remember(Status status);

template <class Body>
Status guard(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  return remember(status_of(attempt(function, body)));
}

// For a query, to which `body` gives the answer. Not being ready is no error.
template <class Body>
Status guard_query(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  bool is_ready = false;
  const Status status = guard([&] { is_ready = body(); }, function);
  return status == GPU(Success) && !is_ready ? GPU(ErrorNotReady) : status;
}

inline std::shared_ptr<Stream> stream_of(GPU(Stream_t) handle) {
  return Stream::of(handle, current_device(kVendor));
}

}  // namespace tutti::compat::gpu
