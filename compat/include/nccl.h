/* Tutti's stand-in for NCCL. Under hipcc it is RCCL's. */
#pragma once

#ifdef __HIP_PLATFORM_AMD__
#include <rccl/rccl.h>
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#undef TUTTI_NCCL_STREAM
#define TUTTI_NCCL_STREAM cudaStream_t
#undef TUTTI_NCCL_EVENT
#define TUTTI_NCCL_EVENT cudaEvent_t
#include <tutti_compat/nccl_api.h>
#endif
