include(${PROJECT_SOURCE_DIR}/cmake/layer.cmake)

tutti_layer(base LINKS fmt::fmt nlohmann_json::nlohmann_json PkgConfig::hwloc Threads::Threads)
target_include_directories(tutti_base SYSTEM PRIVATE ${TUTTI_RAPIDJSON_INCLUDE_DIR})
tutti_layer(kernels USES base LINKS hwy::hwy)
tutti_layer(plan USES base LINKS pugixml::pugixml)
tutti_layer(algorithms USES plan)
tutti_layer(check USES algorithms)
tutti_layer(select USES check)
tutti_layer(net USES base FOLDERS tcp LINKS OpenSSL::SSL ${CMAKE_DL_LIBS})
set_source_files_properties(net/tcp/send_progress.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tutti_layer(shm USES net plan)
tutti_layer(control USES shm)
tutti_layer(bootstrap USES control FOLDERS launcher LINKS ZLIB::ZLIB)
tutti_layer(watchdog USES control)
tutti_layer(progress USES watchdog)
tutti_layer(p2p USES progress kernels)
tutti_layer(rma USES progress)
tutti_layer(collective USES rma kernels select)
tutti_layer(comm USES bootstrap collective p2p)
tutti_layer(moe USES comm)
tutti_layer(cuda USES moe)
tutti_layer(api USES cuda)

# Each optional transport adds its own sources to tutti_net.
file(GLOB transports CONFIGURE_DEPENDS net/*/sources.cmake)
foreach(transport ${transports})
  include(${transport})
endforeach()

# SSSE3 and AVX3_DL add nothing that these loops use, and SVE vectors cannot be members of a class.
set(unused_targets "HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
if(TUTTI_SANITIZERS)
  # Each instruction set takes half a minute to instrument, and all share one source.
  string(APPEND unused_targets "|HWY_SSE4|HWY_AVX3")
  # Unoptimised vector code is too slow to test. UBSan sees nothing in vectors, and would triple the time to compile.
  target_compile_options(tutti_kernels PRIVATE -O1 -fno-sanitize=undefined)
endif()
# Highway includes each of these files once for every instruction set.
set_target_properties(tutti_kernels PROPERTIES UNITY_BUILD OFF)
target_compile_definitions(tutti_kernels PUBLIC "HWY_DISABLED_TARGETS=(${unused_targets})")
target_compile_definitions(tutti_api PRIVATE TUTTI_VERSION_TEXT="${PROJECT_VERSION}")
include(${PROJECT_SOURCE_DIR}/cmake/gpu_kernels.cmake)

add_library(tutti SHARED $<TARGET_OBJECTS:tutti_api>)
add_library(Tutti::tutti ALIAS tutti)
target_link_libraries(tutti PRIVATE tutti_cuda)
target_include_directories(tutti INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# A small call is a few hundred instructions spread over these files, so inlining across them pays.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_optimise_at_link LANGUAGES CXX)
if(can_optimise_at_link AND NOT TUTTI_SANITIZERS)
  foreach(target tutti tutti_api tutti_collective tutti_p2p tutti_progress)
    set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
    target_compile_options(${target} PRIVATE -fno-plt)
  endforeach()
endif()
# The fork and exit hooks cannot be removed, so the library stays loaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_link_options(tutti PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(tutti PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)
