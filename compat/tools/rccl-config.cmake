# Tutti's stand-in for RCCL's package.
include("${CMAKE_CURRENT_LIST_DIR}/../hip/hip-config.cmake")
set(rccl_INCLUDE_DIRS "${hip_INCLUDE_DIR}")
set(rccl_LIBRARIES roc::rccl)
set(RCCL_INCLUDE_DIRS "${hip_INCLUDE_DIR}")
set(RCCL_LIBRARIES roc::rccl)

if(NOT TARGET roc::rccl)
  add_library(roc::rccl SHARED IMPORTED)
  set_target_properties(roc::rccl PROPERTIES
    IMPORTED_LOCATION "${HIP_ROOT_DIR}/lib/librccl.so.1"
    INTERFACE_LINK_LIBRARIES hip::host)
  add_library(rccl INTERFACE IMPORTED)
  set_target_properties(rccl PROPERTIES INTERFACE_LINK_LIBRARIES roc::rccl)
endif()
