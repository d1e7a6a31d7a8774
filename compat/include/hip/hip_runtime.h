/* Tutti's stand-in for this header. */
#pragma once

#include <hip/hip_runtime_api.h>
#include <tutti_compat/device_math.h>

/* Programs rely on the vendor's header for these. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __cplusplus
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <thread>
#endif

#if defined(__CUDACC__) || defined(__HIPCC__)
#include <tutti_compat/kernel/language.h>
#endif
