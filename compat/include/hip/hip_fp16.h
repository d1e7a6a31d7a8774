/* Tutti's stand-in for this header. */
#pragma once

#include <tutti_compat/narrow_floats.h>

#ifdef __cplusplus
using half = __half;
#endif
