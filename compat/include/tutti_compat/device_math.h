/* The functions that nvcc and hipcc declare for every program. Other compilers' programs may define their
 * own. */
#ifndef TUTTI_COMPAT_DEVICE_MATH_H
#define TUTTI_COMPAT_DEVICE_MATH_H

#if defined(__cplusplus) && (defined(__CUDACC__) || defined(__HIPCC__))
#include <tutti_compat/cache_hints.h>
#include <tutti_compat/float_intrinsics.h>
#include <tutti_compat/integer_intrinsics.h>
#include <tutti_compat/min_max.h>
#include <tutti_compat/packed_integers.h>
#include <tutti_compat/real_functions.h>
#endif

#endif
