/* The 16-bit floats, with the names that both vendors use. */
#ifndef TUTTI_COMPAT_NARROW_FLOATS_H
#define TUTTI_COMPAT_NARROW_FLOATS_H

#ifdef __cplusplus
#include <tutti_compat/narrow_arithmetic.h>
#include <tutti_compat/narrow_conversions.h>

/* Programs rely on the vendors' headers for this. */
#include <cmath>

using __half = tutti_compat::Half;
using __half2 = tutti_compat::Half2;
using __half_raw = tutti_compat::RawFloat<__half::Format>;
using __half2_raw = tutti_compat::RawPair<__half::Format>;
using __nv_bfloat16 = tutti_compat::BFloat16;
#endif

#endif
