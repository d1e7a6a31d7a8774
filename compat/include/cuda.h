/* Tutti's stand-in for this header. */
#pragma once

#include <cuda_runtime_api.h>

/* None of the driver's functions exist here. */
#define CUDA_VERSION CUDART_VERSION
