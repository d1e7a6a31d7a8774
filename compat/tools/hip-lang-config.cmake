# CMake reads this for the language HIP.
include("${CMAKE_CURRENT_LIST_DIR}/../hip/hip-config.cmake")
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET "${HIP_ROOT_DIR}/lib/libamdhip64.so")
