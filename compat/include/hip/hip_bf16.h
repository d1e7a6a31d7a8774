/* Tutti's stand-in for this header. */
#pragma once

#include <tutti_compat/narrow_floats.h>

#ifdef __cplusplus
using __hip_bfloat16 = tutti_compat::BFloat16;
#endif
