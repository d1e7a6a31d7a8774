if(SKBUILD)
  include(tools/wheel.cmake)
endif()

# The build folder has the layout of an installation, so that the layer works from both.
set(place tutti/compat)
set(root ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${place})
set(installed_root ${CMAKE_INSTALL_LIBDIR}/${place})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${root}/lib)
# The last is for the linker, which takes lib/stubs for the origin of the links there.
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../../..;$ORIGIN/../../../..")
# A call passes through many small functions, which this lets the compiler inline.
add_compile_options(-fno-semantic-interposition)
# Each library is one batch.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
include(CMakePackageConfigHelpers)

# Sets sees_NAME to the include path of a folder, which holds only that folder and those that it uses.
function(compat_folder name)
  set(paths ${PROJECT_BINARY_DIR}/layers/compat_${name})
  tutti_view(${paths} ${name})
  foreach(used IN LISTS ARGN)
    list(APPEND paths ${sees_${used}})
  endforeach()
  set(sees_${name} ${paths} PARENT_SCOPE)
endfunction()

compat_folder(host)
compat_folder(collective host)
compat_folder(kernel host)
compat_folder(gpu kernel)
compat_folder(acl host)
compat_folder(nccl collective)
compat_folder(hccl acl collective)

# Installs a file or a link that is in the build folder.
function(compat_install file)
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ${root}/${file} DESTINATION ${installed_root}/${folder})
endfunction()

function(compat_copy source destination)
  configure_file(${source} ${root}/${destination} COPYONLY)
  compat_install(${destination})
endfunction()

# Writes the same text to each of the files below `folder`.
function(compat_write text folder)
  foreach(file IN LISTS ARGN)
    file(CONFIGURE OUTPUT ${root}/${folder}/${file} CONTENT "${text}")
    compat_install(${folder}/${file})
  endforeach()
endfunction()

function(compat_headers)
  foreach(header IN LISTS ARGN)
    compat_copy(include/${header} include/${header})
  endforeach()
endfunction()

function(compat_link target link)
  file(MAKE_DIRECTORY ${root}/lib)
  if(NOT IS_SYMLINK ${root}/${link})
    file(CREATE_LINK ${target} ${root}/${link} SYMBOLIC)
  endif()
  compat_install(${link})
endfunction()

function(compat_library name folder)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} PRIVATE ${sees_${folder}} PUBLIC ${root}/include)
  target_link_libraries(${name} PRIVATE tutti fmt::fmt Threads::Threads)
  if(NOT name STREQUAL tutti_compat)
    target_link_libraries(${name} PRIVATE tutti_compat)
  endif()
  # Threads may still run its code after a program has closed it.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete)
  install(TARGETS ${name} DESTINATION ${installed_root}/lib)
endfunction()

function(compat_runtime name)
  file(GLOB sources CONFIGURE_DEPENDS gpu/*.cpp kernel/*.cpp)
  compat_library(${name} gpu ${sources})
  target_link_libraries(${name} PRIVATE Boost::context)
  # Every block and every wait sets the indices.
  target_compile_options(${name} PRIVATE -ftls-model=initial-exec)
endfunction()

# Gives the words in which the two vendors' runtime headers differ.
function(compat_runtime_header header api error_tag attribute_type attribute properties pointer_attributes uuid limit_type)
  string(TOUPPER ${api} API)
  string(COMPARE EQUAL ${api} hip is_hip)
  configure_file(gpu/runtime_api.h.in ${root}/include/${header} @ONLY)
  configure_file(gpu/overloads.h.in ${root}/include/tutti_compat/${api}_overloads.h @ONLY)
  compat_install(include/${header})
  compat_install(include/tutti_compat/${api}_overloads.h)
endfunction()

set(nccl_header ${CMAKE_CURRENT_SOURCE_DIR}/include/tutti_compat/nccl_api.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${nccl_header})
file(STRINGS ${nccl_header} nccl_version REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM nccl_version REPLACE ".* " "")
list(JOIN nccl_version . nccl_version)

compat_copy(tools/env.sh env.sh)
compat_link(lib lib64)
include(include/headers.cmake)

add_library(compat_ranks OBJECT
  collective/calls.cpp collective/group.cpp collective/rank.cpp collective/windows.cpp host/failure.cpp host/fork.cpp
  host/outcome.cpp host/registry.cpp)
target_include_directories(compat_ranks PRIVATE ${sees_collective})
target_link_libraries(compat_ranks PRIVATE tutti fmt::fmt)

# All vendors' libraries share its devices, memory and streams.
compat_library(tutti_compat host $<TARGET_OBJECTS:compat_ranks>
  collective/host_platform.cpp collective/parts.cpp host/capture.cpp host/devices.cpp host/event.cpp
  host/ipc_event.cpp host/ipc_handle.cpp host/ipc_memory.cpp host/memory.cpp host/queue.cpp host/stream.cpp
  host/transfers.cpp)
set_source_files_properties(collective/host_platform.cpp collective/parts.cpp
  PROPERTIES INCLUDE_DIRECTORIES "${sees_collective}")

if(TUTTI_WITH_NCCL OR TUTTI_WITH_RCCL)
  compat_headers(nccl.h tutti_compat/gpu_errors.h tutti_compat/kernel_words.h tutti_compat/nccl_api.h
    tutti_compat/nccl_functions.h)
  compat_headers(nccl_device.h tutti_compat/memory_order.h tutti_compat/nccl_barriers.h tutti_compat/nccl_coops.h
    tutti_compat/nccl_device_api.h tutti_compat/nccl_device_functions.h tutti_compat/nccl_gin.h
    tutti_compat/nccl_pointers.h tutti_compat/nccl_teams.h)
  add_library(nccl_api OBJECT nccl/extensions.cpp nccl/calls.cpp nccl/communicators.cpp nccl/device_comm.cpp
    nccl/layout.cpp nccl/library.cpp nccl/memory.cpp nccl/plain_names.cpp nccl/teams.cpp nccl/window_view.cpp)
  target_include_directories(nccl_api PRIVATE ${sees_nccl} ${root}/include)
  target_link_libraries(nccl_api PRIVATE tutti fmt::fmt)
  set_target_properties(nccl_api PROPERTIES UNITY_BUILD ON)
  # The two libraries can be loaded together, and each calls its own functions.
  set(nccl_link_options LINKER:-Bsymbolic-functions)
endif()

if(TUTTI_WITH_NCCL)
  compat_headers(cuda.h cuda_bf16.h cuda_fp16.h cuda_runtime.h)
  compat_runtime_header(cuda_runtime_api.h cuda cudaError cudaDeviceAttr cudaDevAttr cudaDeviceProp
    cudaPointerAttributes CUuuid_st cudaLimit)
  compat_runtime(cudart)
  compat_library(nccl nccl nccl/vendor.cpp $<TARGET_OBJECTS:nccl_api>)
  target_compile_definitions(nccl PRIVATE TUTTI_VENDOR=cuda)
  target_link_options(nccl PRIVATE ${nccl_link_options})
  set_target_properties(nccl PROPERTIES SOVERSION 2)
elseif(TUTTI_WITH_RCCL)
  target_compile_definitions(nccl_api PRIVATE __HIP_PLATFORM_AMD__)
endif()

if(TUTTI_WITH_NCCL AND TUTTI_WITH_CUDA)
  add_subdirectory(cuda)
endif()

if(TUTTI_WITH_RCCL)
  compat_headers(hip/hip_bf16.h hip/hip_bfloat16.h hip/hip_fp16.h hip/hip_runtime.h rccl.h rccl/rccl.h)
  compat_runtime_header(hip/hip_runtime_api.h hip hipError_t hipDeviceAttribute_t hipDeviceAttribute
    hipDeviceProp_t hipPointerAttribute_t hipUUID hipLimit_t)
  compat_runtime(amdhip64)
  target_compile_definitions(amdhip64 PRIVATE TUTTI_API_IS_HIP)
  compat_library(rccl nccl nccl/vendor.cpp $<TARGET_OBJECTS:nccl_api>)
  target_compile_definitions(rccl PRIVATE TUTTI_VENDOR=hip)
  target_link_options(rccl PRIVATE ${nccl_link_options})
  set_target_properties(rccl PROPERTIES SOVERSION 1)
endif()

if(TUTTI_WITH_NCCL OR TUTTI_WITH_RCCL)
  include(tools/toolkit.cmake)
endif()

if(TUTTI_WITH_HCCL)
  compat_headers(acl/acl.h acl/acl_base.h acl/acl_prof.h acl/acl_rt.h hccl.h hccl/hccl.h hccl/hccl_comm.h
    hccl/hccl_types.h hccl/hcom.h)
  file(GLOB acl_sources CONFIGURE_DEPENDS acl/*.cpp)
  add_library(acl_api OBJECT ${acl_sources})
  target_include_directories(acl_api PRIVATE ${sees_acl} ${root}/include)
  target_link_libraries(acl_api PRIVATE tutti fmt::fmt)
  file(GLOB hccl_sources CONFIGURE_DEPENDS hccl/*.cpp)
  compat_library(hccl hccl ${hccl_sources} $<TARGET_OBJECTS:acl_api>)
  # Programs look for any of its functions under any of its names.
  foreach(name acl_rt ascendcl hcomm msprofiler)
    compat_link(libhccl.so lib/lib${name}.so)
  endforeach()
endif()
