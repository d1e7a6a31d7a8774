/* Tutti's stand-in for NCCL's device API. Kernels reach the windows of the ranks of their own host. */
#pragma once

#include <nccl.h>
#include <tutti_compat/nccl_device_api.h>

/* The structs of these calls have a layout of our own. The plain names stay with programs that were built
 * against NVIDIA's headers, so the library always knows which layout it is given. */
#define ncclCommQueryProperties ncclCommQueryPropertiesOnCpu
#define ncclDevCommCreate ncclDevCommCreateOnCpu
#define ncclDevCommDestroy ncclDevCommDestroyOnCpu
#define pncclCommQueryProperties pncclCommQueryPropertiesOnCpu
#define pncclDevCommCreate pncclDevCommCreateOnCpu
#define pncclDevCommDestroy pncclDevCommDestroyOnCpu

#include <tutti_compat/nccl_teams.h>

#ifdef __cplusplus
#include <tutti_compat/nccl_pointers.h>
#if defined(__CUDACC__) || defined(__HIPCC__)
#include <tutti_compat/nccl_barriers.h>
#include <tutti_compat/nccl_gin.h>
#endif
#endif
