# The headers of device code, and those that only lead to others.

# Writes headers that do nothing but include `target`.
function(compat_forward target)
  compat_write("/* Tutti's stand-in for this header. */\n#pragma once\n\n#include <${target}>\n" include ${ARGN})
endfunction()

# Writes the headers in which the vendors differ only by a prefix.
function(compat_prefixed_headers api complex_header API constants_header)
  configure_file(include/complex.h.in ${root}/include/${complex_header} @ONLY)
  configure_file(include/math_constants.h.in ${root}/include/${constants_header} @ONLY)
  compat_install(include/${complex_header})
  compat_install(include/${constants_header})
endfunction()

function(compat_shared_headers)
  list(TRANSFORM ARGN REPLACE "(.+)" "tutti_compat/\\1.h")
  compat_headers(${ARGN})
endfunction()

compat_shared_headers(float_formats narrow_arithmetic narrow_conversions narrow_floats narrow_operators narrow_types
  rounding vector_operators vector_types)

if(TUTTI_WITH_NCCL OR TUTTI_WITH_RCCL)
  compat_shared_headers(cache_hints device_math float8 float_intrinsics idle_functions integer_intrinsics min_max
    packed_integers real_functions)
  compat_shared_headers(gpu_attributes kernel/atomics kernel/cooperative_groups kernel/language kernel/ptx
    kernel/rewritten kernel/runtime kernel/threads kernel/warps)
endif()

if(TUTTI_WITH_NCCL)
  compat_headers(cuda_fp8.h nvtx3/nvToolsExt.h nvtx3/nvtx3.hpp tutti_compat/nvtx_cuda_names.h)
  compat_prefixed_headers(cu cuComplex.h CUDART math_constants.h)
  compat_forward(nvtx3/nvToolsExt.h nvToolsExt.h)
  compat_forward(tutti_compat/kernel/cooperative_groups.h cooperative_groups.h cooperative_groups/reduce.h
    cooperative_groups/scan.h)
  compat_forward(tutti_compat/nvtx_cuda_names.h nvToolsExtCuda.h nvToolsExtCudaRt.h nvtx3/nvToolsExtCuda.h
    nvtx3/nvToolsExtCudaRt.h)
  compat_forward(tutti_compat/vector_types.h vector_functions.h vector_types.h)
  compat_forward(cuda_runtime.h builtin_types.h common_functions.h cuda_device_runtime_api.h cuda_profiler_api.h
    device_atomic_functions.h device_double_functions.h device_functions.h device_launch_parameters.h device_types.h
    driver_functions.h driver_types.h host_config.h host_defines.h math_functions.h sm_20_atomic_functions.h
    sm_20_intrinsics.h sm_30_intrinsics.h sm_32_atomic_functions.h sm_32_intrinsics.h sm_35_atomic_functions.h
    sm_35_intrinsics.h sm_60_atomic_functions.h sm_61_intrinsics.h)
endif()

if(TUTTI_WITH_RCCL)
  compat_headers(hip/hip_fp8.h roctx.h)
  compat_prefixed_headers(hip hip/hip_complex.h HIP hip/hip_math_constants.h)
  compat_forward(tutti_compat/kernel/cooperative_groups.h hip/hip_cooperative_groups.h)
  compat_forward(roctx.h rocprofiler-sdk-roctx/roctx.h roctracer/roctx.h)
  compat_forward(tutti_compat/vector_types.h hip/hip_vector_types.h)
  compat_forward(hip/hip_runtime.h hip/device_functions.h hip/driver_types.h hip/hip_common.h hip/hip_ext.h
    hip/hip_profile.h hip/math_functions.h)
endif()
