# NCCL for real GPUs. It has a folder of its own, in which nothing shadows the toolkit.
set(root ${PROJECT_BINARY_DIR}/lib/tutti/cuda)
set(installed_root ${CMAKE_INSTALL_LIBDIR}/tutti/cuda)

foreach(header nccl.h tutti_compat/nccl_api.h tutti_compat/nccl_functions.h)
  compat_copy(../include/${header} include/${header})
endforeach()
compat_link(lib lib64)

add_library(nccl_for_cuda SHARED
  platform.cpp ../nccl/vendor.cpp $<TARGET_OBJECTS:nccl_api> $<TARGET_OBJECTS:compat_ranks>)
target_include_directories(nccl_for_cuda PRIVATE ${sees_nccl})
target_compile_definitions(nccl_for_cuda PRIVATE TUTTI_VENDOR=cuda)
target_link_libraries(nccl_for_cuda PRIVATE tutti fmt::fmt Threads::Threads)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(nccl_for_cuda PRIVATE
  ${nccl_link_options} LINKER:-z,nodelete LINKER:-z,defs LINKER:--version-script=${exports})
set_target_properties(nccl_for_cuda PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${root}/lib LINK_DEPENDS ${exports})
install(TARGETS nccl_for_cuda DESTINATION ${installed_root}/lib)
