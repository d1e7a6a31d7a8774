/* Tutti's stand-in for this header. */
#pragma once

#include <cuda_fp16.h>

#ifdef __cplusplus
#define __CUDA_BF16_TYPES_EXIST__
using __nv_bfloat162 = tutti_compat::BFloat162;
using __nv_bfloat16_raw = tutti_compat::RawFloat<__nv_bfloat16::Format>;
using __nv_bfloat162_raw = tutti_compat::RawPair<__nv_bfloat16::Format>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7F80U)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7FFFU)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001U)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7F7FU)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000U)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000U)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3F80U)
#endif
