// Profilers replace the plain names and call the twins, so the plain ones are weak aliases. An alias must be
// compiled with its target, which is why all files of this library make one batch.
#include "nccl/common.hpp"

#define TUTTI_NCCL_FUNCTION(result, name, ...) \
  __attribute__((weak, alias("pnccl" #name))) result nccl##name(__VA_ARGS__);
#include <tutti_compat/nccl_device_functions.h>
#include <tutti_compat/nccl_functions.h>
#undef TUTTI_NCCL_FUNCTION
