/* Tutti's stand-in for this header. */
#pragma once

#include <tutti_compat/narrow_floats.h>

#ifdef __cplusplus
using __hip_bfloat16 = tutti_compat::BFloat16;
using __hip_bfloat162 = tutti_compat::BFloat162;
using __hip_bfloat16_raw = tutti_compat::RawFloat<__hip_bfloat16::Format>;
using __hip_bfloat162_raw = tutti_compat::RawPair<__hip_bfloat16::Format>;

#define HIPRT_INF_BF16 __ushort_as_bfloat16(0x7F80U)
#define HIPRT_NAN_BF16 __ushort_as_bfloat16(0x7FFFU)
#define HIPRT_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001U)
#define HIPRT_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7F7FU)
#define HIPRT_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000U)
#define HIPRT_ZERO_BF16 __ushort_as_bfloat16(0x0000U)
#define HIPRT_ONE_BF16 __ushort_as_bfloat16(0x3F80U)
#endif
