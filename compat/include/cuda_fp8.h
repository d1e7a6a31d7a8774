/* Tutti's stand-in for this header. */
#pragma once

#include <cuda_bf16.h>

#ifdef __cplusplus
#include <tutti_compat/float8.h>

#define __CUDA_FP8_TYPES_EXIST__
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

TUTTI_FLOAT8_TYPES(__nv, e4m3, E4M3)
TUTTI_FLOAT8_TYPES(__nv, e5m2, E5M2)
TUTTI_FLOAT8_CONVERSIONS(__nv)
#endif
