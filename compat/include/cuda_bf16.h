/* Tutti's stand-in for this header. */
#pragma once

#include <tutti_compat/narrow_floats.h>

#ifdef __cplusplus
#define __CUDA_BF16_TYPES_EXIST__
using nv_bfloat16 = __nv_bfloat16;
#endif
