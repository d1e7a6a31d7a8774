/* Tutti's stand-in for RCCL. */
#pragma once

#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#define RCCL_BFLOAT16 1
#define RCCL_FLOAT8 1
#define RCCL_GATHER_SCATTER 1
#define RCCL_ALLTOALLV 1

#undef TUTTI_NCCL_STREAM
#define TUTTI_NCCL_STREAM hipStream_t
#undef TUTTI_NCCL_EVENT
#define TUTTI_NCCL_EVENT hipEvent_t
#include <tutti_compat/nccl_api.h>
