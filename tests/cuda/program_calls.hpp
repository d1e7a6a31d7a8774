// What programs ask of CUDA's driver beyond the library's table.
#pragma once

#include "cuda/driver.hpp"

struct CUgraph_st;

namespace tutti::core::cuda {

inline constexpr DeviceAddress kStreamOfThread = 2;
inline constexpr int kOrdinalOfMemory = 9;
inline constexpr unsigned kWaitUntilAtLeast = 0;

}  // namespace tutti::core::cuda

#define TUTTI_FOR_EACH_PROGRAM_FUNCTION(FUNCTION)                                                       \
  FUNCTION(set_context, cuCtxSetCurrent, Context)                                                       \
  FUNCTION(synchronize, cuStreamSynchronize, StreamHandle)                                              \
  FUNCTION(destroy_stream, cuStreamDestroy_v2, StreamHandle)                                            \
  FUNCTION(allocate_in_order, cuMemAllocAsync, DeviceAddress*, std::size_t, StreamHandle)               \
  FUNCTION(wait_for_word, cuStreamWaitValue64_v2, StreamHandle, DeviceAddress, std::uint64_t, unsigned) \
  FUNCTION(create_event, cuEventCreate, EventHandle*, unsigned)                                         \
  FUNCTION(query_event, cuEventQuery, EventHandle)                                                      \
  FUNCTION(wait_for_event, cuStreamWaitEvent, StreamHandle, EventHandle, unsigned)                      \
  FUNCTION(begin_capture, cuStreamBeginCapture_v2, StreamHandle, int)                                   \
  FUNCTION(end_capture, cuStreamEndCapture, StreamHandle, CUgraph_st**)                                 \
  FUNCTION(memory_left, cuMemGetInfo_v2, std::size_t*, std::size_t*)
