include(${PROJECT_SOURCE_DIR}/cmake/layer.cmake)

tutti_layer(base
  SOURCES algorithm_aliases.cpp aliases.cpp bell.cpp document.cpp error.cpp json_file.cpp json_tree.cpp
          machine.cpp network_text.cpp process.cpp setting_table.cpp settings.cpp text.cpp trace_format.cpp types.cpp
          wait.cpp
  LINKS fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
tutti_layer(kernels USES base
  SOURCES averages.cpp copy.cpp floats.cpp integers.cpp
  LINKS hwy::hwy)
tutti_layer(plan USES base
  SOURCES blueprint.cpp call_sizes.cpp cluster.cpp exchange_plan.cpp geometry.cpp lowering.cpp msccl_file.cpp
          plan.cpp plan_file.cpp plan_writer.cpp schedule.cpp signature.cpp
  LINKS pugixml::pugixml)
tutti_layer(algorithms USES plan
  SOURCES composition.cpp families.cpp levels.cpp team.cpp)
tutti_layer(check USES algorithms
  SOURCES builtin.cpp checker.cpp dataflow.cpp exchange_proof.cpp expressions.cpp memory.cpp msccl_run.cpp
          plans.cpp proved_plan.cpp reference.cpp refutation.cpp step_rules.cpp symbolic_run.cpp variants.cpp)
tutti_layer(select USES check
  SOURCES cost_model.cpp preference.cpp selector.cpp shortlist.cpp simulator.cpp step_costs.cpp traffic.cpp
          tuning.cpp)
tutti_layer(transport USES plan
  SOURCES address.cpp call_log.cpp card.cpp charter.cpp conversation.cpp envoy.cpp gathering.cpp gossip.cpp handover.cpp
          interfaces.cpp invitation.cpp launch/channel.cpp launch/connection.cpp launch/detection.cpp
          launch/identity.cpp launch/pmi.cpp launch/pmix.cpp launch/torch_store.cpp
          launcher.cpp launcher_report.cpp local_socket.cpp membership.cpp network.cpp news.cpp note.cpp
          rank_table.cpp reception.cpp rendezvous.cpp roster.cpp secret.cpp segment.cpp shared_memory.cpp switchboard.cpp
          tcp/dial.cpp tcp/door.cpp tcp/socket.cpp tcp/tcp_carrier.cpp tcp/tcp_link.cpp
          trail.cpp withdrawal.cpp
  LINKS ${CMAKE_DL_LIBS})
tutti_layer(runtime USES kernels select transport
  SOURCES allocations.cpp arguments.cpp batch.cpp call.cpp collective_call.cpp communicator.cpp courier.cpp departure.cpp executor.cpp
          health.cpp inquest.cpp letter_link.cpp mailbox.cpp mailbox_distant.cpp message_call.cpp negotiation.cpp
          noticeboard.cpp order_notice.cpp one_sided_call.cpp partial_sums.cpp peer_wait.cpp plan_adoption.cpp portal.cpp
          rangefinder.cpp recovery.cpp stream.cpp subgroups.cpp trace.cpp user_operators.cpp vigil.cpp
          window_calls.cpp window_link.cpp window_table.cpp work_queue.cpp)
tutti_layer(moe USES runtime
  SOURCES batch.cpp channel.cpp combine.cpp dispatch.cpp exchange.cpp porter.cpp routing.cpp shape.cpp)
tutti_layer(cuda USES moe
  SOURCES attachment.cpp collective.cpp driver.cpp errand.cpp exchange.cpp executor.cpp flight.cpp gpu.cpp memory.cpp
          message.cpp peer_memory.cpp porter.cpp queue.cpp relay.cpp watch.cpp
  LINKS ${CMAKE_DL_LIBS})
tutti_layer(api USES cuda
  SOURCES collectives.cpp communicators.cpp devices.cpp experts.cpp groups.cpp joining.cpp
          library.cpp memory.cpp messages.cpp
          one_sided.cpp operators.cpp plans.cpp recovery.cpp streams.cpp subgroups.cpp)

if(TUTTI_WITH_LIBFABRIC)
  set(fabric_sources carrier.cpp endpoint.cpp fabric_link.cpp hub.cpp inbox.cpp library.cpp)
  target_include_directories(tutti_transport SYSTEM PRIVATE ${TUTTI_LIBFABRIC_INCLUDE_DIR})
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
  set_target_properties(tutti tutti_api tutti_runtime PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()
# The fork and exit hooks cannot be removed, so the library stays loaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_link_options(tutti PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(tutti PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)
