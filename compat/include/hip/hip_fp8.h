/* Tutti's stand-in for this header. */
#pragma once

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

#ifdef __cplusplus
#include <tutti_compat/float8.h>

enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };
enum __hip_fp8_interpretation_t { __HIP_E4M3, __HIP_E5M2, __HIP_E4M3_FNUZ, __HIP_E5M2_FNUZ };

TUTTI_FLOAT8_TYPES(__hip, e4m3, E4M3)
TUTTI_FLOAT8_TYPES(__hip, e5m2, E5M2)
TUTTI_FLOAT8_TYPES(__hip, e4m3_fnuz, E4M3Fnuz)
TUTTI_FLOAT8_TYPES(__hip, e5m2_fnuz, E5M2Fnuz)
TUTTI_FLOAT8_CONVERSIONS(__hip)
#endif
