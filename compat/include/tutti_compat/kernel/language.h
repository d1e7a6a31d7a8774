/* The kernel language, for sources that our nvcc or hipcc compiles. */
#pragma once

#include <time.h>
#include <tutti_compat/kernel/runtime.h>

#include <type_traits>

/* The vendors' compilers optimise device code whatever the host's level is. */
#if !defined(__OPTIMIZE__) && !defined(__CUDACC_DEBUG__) && !defined(__clang__)
#define TUTTI_COMPAT_OPTIMIZES
#pragma GCC push_options
#pragma GCC optimize("O2", "inline", "no-strict-aliasing")
/* The compiler looks for this name. */
struct tutti_optimize_device_code;
#endif

#include <tutti_compat/kernel/atomics.h>
#include <tutti_compat/kernel/ptx.h>
#include <tutti_compat/kernel/rewritten.h>
#include <tutti_compat/kernel/threads.h>
#include <tutti_compat/kernel/warps.h>

#ifdef TUTTI_COMPAT_OPTIMIZES
#pragma GCC pop_options
#endif

#ifndef __clang__
#define __builtin_assume(condition) static_cast<void>(sizeof(condition))
#endif

#ifdef __HIPCC__
#define __AMDGCN_WAVEFRONT_SIZE 64
#define __AMDGCN_WAVEFRONT_SIZE__ 64
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define TUTTI_COMPAT_LAUNCH(kernel, grid, block, bytes, stream, ...) \
  (::tutti_compat::Configuration((grid), (block), (bytes), (stream)), kernel(__VA_ARGS__))
#define hipLaunchKernelGGL(kernel, ...) TUTTI_COMPAT_LAUNCH((kernel), __VA_ARGS__)
#define hipExtLaunchKernelGGL(kernel, grid, block, bytes, stream, start, stop, flags, ...) \
  do {                                                                                     \
    const hipEvent_t tutti_events[] = {(start), (stop)};                                   \
    if (tutti_events[0] != nullptr) hipEventRecord(tutti_events[0], (stream));             \
    TUTTI_COMPAT_LAUNCH((kernel), grid, block, bytes, stream, __VA_ARGS__);                \
    if (tutti_events[1] != nullptr) hipEventRecord(tutti_events[1], (stream));             \
  } while (false)

/* Every scope is the whole host. */
#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5
#define __hip_atomic_load(address, order, scope) ::tutti_compat::ptx::load(address, true)
#define __hip_atomic_store(address, value, order, scope) static_cast<void>(::atomicExch(address, value))
#define __hip_atomic_exchange(address, value, order, scope) ::atomicExch(address, value)
#define __hip_atomic_fetch_add(address, value, order, scope) ::atomicAdd(address, value)
#endif
