/* Tutti's stand-in for this header. */
#pragma once

#include <tutti_compat/narrow_floats.h>

#ifdef __cplusplus
using half = __half;
using half2 = __half2;

#define HIPRT_INF_FP16 __ushort_as_half(0x7C00U)
#define HIPRT_NAN_FP16 __ushort_as_half(0x7FFFU)
#define HIPRT_MIN_DENORM_FP16 __ushort_as_half(0x0001U)
#define HIPRT_MAX_NORMAL_FP16 __ushort_as_half(0x7BFFU)
#define HIPRT_NEG_ZERO_FP16 __ushort_as_half(0x8000U)
#define HIPRT_ZERO_FP16 __ushort_as_half(0x0000U)
#define HIPRT_ONE_FP16 __ushort_as_half(0x3C00U)
#endif
