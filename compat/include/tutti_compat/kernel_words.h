/* The words of the kernel language. Our compilers need to see some of them, and others ignore them all. */
#ifndef TUTTI_COMPAT_KERNEL_WORDS_H
#define TUTTI_COMPAT_KERNEL_WORDS_H

#include <tutti_compat/vector_types.h>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define TUTTI_COMPAT_WORD(word) word
#else
#define TUTTI_COMPAT_WORD(word)
#endif

#define __host__ TUTTI_COMPAT_WORD(__host__)
#define __device__ TUTTI_COMPAT_WORD(__device__)
#define __global__ TUTTI_COMPAT_WORD(__global__)
#define __shared__ TUTTI_COMPAT_WORD(__shared__)
#define __constant__ TUTTI_COMPAT_WORD(__constant__)
#define __managed__ TUTTI_COMPAT_WORD(__managed__)
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)

#ifdef __cplusplus
extern "C++" {
namespace tutti_compat {
/* A kernel's parameter in memory, where a reference is an address. */
template <class Parameter>
struct Passed {
  Parameter value;
};
}  // namespace tutti_compat
}
#endif

#endif
