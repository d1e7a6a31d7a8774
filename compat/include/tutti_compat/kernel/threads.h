/* Indices, barriers and fences. Functions here are static, since those of CUDA and HIP differ. */
#pragma once

#include <time.h>
#include <tutti_compat/kernel/runtime.h>

using tutti_compat::blockDim;
using tutti_compat::blockIdx;
using tutti_compat::gridDim;
using tutti_compat::threadIdx;
using tutti_compat::warpSize;

static inline void __syncthreads() { tutti_compat::sync_block(false); }
static inline int __syncthreads_count(int vote) {
  return static_cast<int>(tutti_compat::sync_block(vote != 0).yes);
}
static inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
static inline int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0) == 0; }

/* A fence often stands in a loop that waits for another thread. */
static inline void __threadfence() {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  tutti_compat::pause();
}
static inline void __threadfence_block() { __threadfence(); }
static inline void __threadfence_system() { __threadfence(); }
static inline void __nanosleep(unsigned) { tutti_compat::pause(); }

template <class Item>
static inline Item __ldcv(const Item* address) {
  tutti_compat::pause();
  return *address;
}

[[noreturn]] static inline void __trap() { tutti_compat::trap("it trapped"); }

/* The device's clock runs at 1 GHz. Threads that wait for it do so together. */
static inline long long clock64() {
  tutti_compat::pause();
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* A kernel starts only once the one before it has ended. */
static inline void cudaGridDependencySynchronize() {}
static inline void cudaTriggerProgrammaticLaunchCompletion() {}

#ifdef __HIPCC__
static inline long long wall_clock64() { return clock64(); }
static inline void __builtin_amdgcn_s_sleep(int) { tutti_compat::pause(); }
static inline void __builtin_amdgcn_s_barrier() { __syncthreads(); }

#define hipThreadIdx_x (threadIdx.x)
#define hipThreadIdx_y (threadIdx.y)
#define hipThreadIdx_z (threadIdx.z)
#define hipBlockIdx_x (blockIdx.x)
#define hipBlockIdx_y (blockIdx.y)
#define hipBlockIdx_z (blockIdx.z)
#define hipBlockDim_x (blockDim.x)
#define hipBlockDim_y (blockDim.y)
#define hipBlockDim_z (blockDim.z)
#define hipGridDim_x (gridDim.x)
#define hipGridDim_y (gridDim.y)
#define hipGridDim_z (gridDim.z)
#endif
