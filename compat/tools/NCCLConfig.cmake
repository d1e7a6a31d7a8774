# Tutti's stand-in for NCCL's package.
get_filename_component(nccl_root "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)
set(NCCL_INCLUDE_DIR "${nccl_root}/include")
set(NCCL_INCLUDE_DIRS "${NCCL_INCLUDE_DIR}")
set(NCCL_LIBRARY "${nccl_root}/lib/libnccl.so.2")
set(NCCL_LIBRARIES "${NCCL_LIBRARY}")

foreach(nccl_target NCCL::nccl NCCL::nccl_static)
  if(NOT TARGET ${nccl_target})
    add_library(${nccl_target} SHARED IMPORTED)
    set_target_properties(${nccl_target} PROPERTIES
      IMPORTED_LOCATION "${NCCL_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${NCCL_INCLUDE_DIR}")
  endif()
endforeach()
unset(nccl_root)
