include(${PROJECT_SOURCE_DIR}/cmake/layer.cmake)

tutti_layer(base
  SOURCES algorithm_aliases.cpp aliases.cpp bell.cpp error.cpp machine.cpp network_text.cpp process.cpp
          settings.cpp text.cpp wait.cpp
  LINKS fmt::fmt Threads::Threads)
tutti_layer(kernels USES base
  SOURCES copy.cpp floats.cpp integers.cpp
  LINKS hwy::hwy)
tutti_layer(plan USES base
  SOURCES geometry.cpp lowering.cpp plan.cpp)
tutti_layer(algorithms USES plan
  SOURCES algorithms.cpp direct.cpp two_shot.cpp)
tutti_layer(check USES algorithms
  SOURCES builtin.cpp checker.cpp expressions.cpp reference.cpp step_rules.cpp)
tutti_layer(select USES algorithms
  SOURCES cost_model.cpp preference.cpp selector.cpp)
tutti_layer(transport USES plan
  SOURCES handover.cpp launcher.cpp local_socket.cpp membership.cpp rendezvous.cpp secret.cpp segment.cpp
          shared_memory.cpp address.cpp interfaces.cpp json_file.cpp rank_table.cpp
  LINKS nlohmann_json::nlohmann_json)
tutti_layer(runtime USES kernels select transport
  SOURCES allocations.cpp arguments.cpp batch.cpp call_log.cpp collective_call.cpp communicator.cpp
          executor.cpp health.cpp mailbox.cpp message_call.cpp negotiation.cpp rangefinder.cpp signature.cpp stream.cpp
          user_operators.cpp window_calls.cpp window_table.cpp)
tutti_layer(api USES runtime
  SOURCES collectives.cpp communicators.cpp groups.cpp library.cpp memory.cpp messages.cpp streams.cpp)

if(TUTTI_WITH_LIBFABRIC)
  set(fabric_sources carrier.cpp endpoint.cpp fabric_link.cpp hub.cpp inbox.cpp library.cpp)
  target_include_directories(tutti_transport SYSTEM PRIVATE ${TUTTI_LIBFABRIC_INCLUDE_DIR})
  target_link_libraries(tutti_transport PRIVATE ${CMAKE_DL_LIBS})
else()
  set(fabric_sources absent.cpp inbox.cpp)
endif()
list(TRANSFORM fabric_sources PREPEND transport/fabric/)
target_sources(tutti_transport PRIVATE ${fabric_sources})

# SSSE3 and AVX3_DL add nothing that these loops use, and SVE vectors cannot be members of a class.
set(unused_targets "HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
if(TUTTI_SANITIZERS)
  # Each instruction set takes half a minute to instrument, and all share one source.
  string(APPEND unused_targets "|HWY_SSE4|HWY_AVX3")
endif()
target_compile_definitions(tutti_kernels PUBLIC "HWY_DISABLED_TARGETS=(${unused_targets})")
target_compile_definitions(tutti_api PRIVATE TUTTI_VERSION_TEXT="${PROJECT_VERSION}")

add_library(tutti SHARED $<TARGET_OBJECTS:tutti_api>)
add_library(Tutti::tutti ALIAS tutti)
target_link_libraries(tutti PRIVATE tutti_runtime)
target_include_directories(tutti INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# A small call is a few hundred instructions spread over these files, so inlining across them pays.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_optimise_at_link LANGUAGES CXX)
if(can_optimise_at_link AND NOT TUTTI_SANITIZERS)
  set_target_properties(tutti tutti_api tutti_runtime PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()
# The fork and exit hooks cannot be removed, so the library stays loaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_link_options(tutti PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(tutti PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)
