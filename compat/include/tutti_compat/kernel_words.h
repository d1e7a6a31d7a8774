/* Enough of the kernel language that a simple kernel which is never launched still compiles. */
#ifndef TUTTI_COMPAT_KERNEL_WORDS_H
#define TUTTI_COMPAT_KERNEL_WORDS_H

#include <tutti_compat/vector_types.h>

#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

#ifdef __cplusplus
constexpr dim3 threadIdx(0, 0, 0);
constexpr dim3 blockIdx(0, 0, 0);
constexpr dim3 blockDim;
constexpr dim3 gridDim;
inline void __syncthreads() {}
#endif

#endif
