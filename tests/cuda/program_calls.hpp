// What programs ask of CUDA's driver beyond the library's table.
#pragma once

#include "cuda/driver.hpp"

struct CUgraph_st;

#define TUTTI_FOR_EACH_PROGRAM_FUNCTION(FUNCTION)                       \
  FUNCTION(set_context, cuCtxSetCurrent, Context)                       \
  FUNCTION(synchronize, cuStreamSynchronize, StreamHandle)              \
  FUNCTION(destroy_stream, cuStreamDestroy_v2, StreamHandle)            \
  FUNCTION(create_event, cuEventCreate, EventHandle*, unsigned)         \
  FUNCTION(query_event, cuEventQuery, EventHandle)                      \
  FUNCTION(begin_capture, cuStreamBeginCapture_v2, StreamHandle, int)   \
  FUNCTION(end_capture, cuStreamEndCapture, StreamHandle, CUgraph_st**) \
  FUNCTION(memory_left, cuMemGetInfo_v2, std::size_t*, std::size_t*)
