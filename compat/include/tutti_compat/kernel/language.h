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

#ifdef __HIPCC__
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define TUTTI_COMPAT_LAUNCH(kernel, grid, block, bytes, stream, ...) \
  (::tutti_compat::Configuration((grid), (block), (bytes), (stream)), kernel(__VA_ARGS__))
#define hipLaunchKernelGGL(kernel, ...) TUTTI_COMPAT_LAUNCH((kernel), __VA_ARGS__)
#endif
