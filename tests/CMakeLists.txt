find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Test code is slow to optimise, and the library's speed does not depend on it.
add_compile_options(-Og)
if(TUTTI_SANITIZERS MATCHES undefined)
  add_compile_options(-fno-sanitize=undefined)
endif()

add_library(test_support STATIC support/conformance.cpp support/experts.cpp support/job.cpp support/namespaces.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tutti tutti_check GTest::gmock)

function(tutti_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL" "SOURCES;LINKS")
  if(test_LABEL)
    set(label LABELS ${test_LABEL})
  endif()
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LINKS} GTest::gmock GTest::gtest_main)
  target_include_directories(${name} PRIVATE .)
  gtest_discover_tests(${name} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 300 ${label} ENVIRONMENT "RC_PARAMS=seed=1 max_success=15")
endfunction()

if(CMAKE_CROSSCOMPILING)
  target_compile_definitions(test_support PRIVATE EMULATED)
  tutti_test_program(emulated_tests
    SOURCES collective/collectives_test.cpp kernels/kernels_test.cpp LINKS test_support tutti_kernels rapidcheck)
  return()
endif()

add_subdirectory(fuzz)
if(TUTTI_SANITIZERS MATCHES fuzzer)
  return()
endif()

if(NOT (TUTTI_WITH_NCCL AND TUTTI_WITH_RCCL AND TUTTI_WITH_HCCL AND TUTTI_WITH_CUDA))
  message(FATAL_ERROR "The tests need all parts. Turn on TUTTI_WITH_CUDA, TUTTI_WITH_NCCL, TUTTI_WITH_RCCL and TUTTI_WITH_HCCL.")
endif()

# These have one thread, so ThreadSanitizer has nothing to find in them.
if(NOT TUTTI_SANITIZERS MATCHES thread)
  tutti_test_program(plan_tests LABEL core
    SOURCES algorithms/algorithms_test.cpp check/checker_test.cpp check/exchange_proof_test.cpp
            check/mutation_test.cpp kernels/kernels_test.cpp select/selection_test.cpp support/interpreter.cpp
    LINKS tutti_check tutti_kernels tutti_select rapidcheck)
  tutti_test_program(settings_tests LABEL core
    SOURCES net/address_test.cpp net/framed_link_test.cpp
            bootstrap/placement_test.cpp bootstrap/rank_table_test.cpp base/recent_cache_test.cpp base/settings_test.cpp
    LINKS tutti_bootstrap tutti_watchdog)
  target_compile_definitions(settings_tests PRIVATE
    TUTTI_EXAMPLE_TABLE="${PROJECT_SOURCE_DIR}/examples/rank_table.json")
endif()

add_library(core_suites OBJECT
  base/machine_test.cpp bootstrap/meeting_test.cpp bootstrap/startup_test.cpp collective/arguments_test.cpp
  collective/collectives_test.cpp collective/domains_test.cpp collective/hosts_test.cpp collective/lending_test.cpp
  collective/permuted_test.cpp collective/plans_test.cpp collective/repeated_test.cpp collective/uneven_test.cpp
  comm/fork_test.cpp comm/leaving_test.cpp comm/limits_test.cpp comm/recovery_test.cpp comm/subgroups_test.cpp
  moe/experts_test.cpp net/encryption_test.cpp net/striping_test.cpp
  p2p/messages_test.cpp progress/streams_test.cpp progress/waiting_test.cpp
  rma/one_sided_test.cpp rma/windows_test.cpp watchdog/deadlines_test.cpp watchdog/diagnosis_test.cpp
  watchdog/faults_test.cpp watchdog/mismatch_test.cpp)
target_link_libraries(core_suites PUBLIC test_support tutti_bootstrap tutti_watchdog rapidcheck)
set_target_properties(core_suites PROPERTIES UNITY_BUILD_BATCH_SIZE 10)
target_compile_definitions(core_suites PRIVATE TUTTI_WITH_LIBFABRIC=$<BOOL:${TUTTI_WITH_LIBFABRIC}>)
tutti_test_program(core_tests LABEL core LINKS core_suites)

# The suites that any communicator must pass run again on each transport, and on hosts of unequal size.
function(tutti_repeat_suites name)
  cmake_parse_arguments(PARSE_ARGV 1 repeat "" "PROGRAM" "ALSO;ENVIRONMENT;SUITES;WITHOUT")
  list(JOIN repeat_WITHOUT ":" without)
  if(NOT repeat_PROGRAM)
    set(repeat_PROGRAM core_tests)
    set(repeat_SUITES
      Collectives Diagnosis Experts Faults Messages Mismatch OneSided Permuted Plans Recovery Repeated Streams Subgroups
      Uneven Windows)
  endif()
  foreach(suite ${repeat_SUITES} ${repeat_ALSO})
    add_test(NAME ${name}.${suite}
      COMMAND ${repeat_PROGRAM} --gtest_filter=${suite}*-*OnTheMostRanks:*ReallySkipStaging:${without})
    set_tests_properties(${name}.${suite} PROPERTIES
      TIMEOUT 300 ENVIRONMENT "RC_PARAMS=seed=1 max_success=5;TUTTI_CONNECT_TIMEOUT=60;${repeat_ENVIRONMENT}")
  endforeach()
endfunction()
if(TUTTI_SANITIZERS)
  tutti_repeat_suites(Mixed ENVIRONMENT TEST_HOSTS=1+2/3 WITHOUT *EveryRankCount* *CarryEveryCollective)
else()
  tutti_repeat_suites(Mixed ENVIRONMENT TEST_HOSTS=1+2/3 WITHOUT *TwoBillion*)
  tutti_repeat_suites(Tcp ENVIRONMENT TUTTI_TRANSPORT=tcp ALSO Limits WITHOUT *LongWait* *ManyRanksOnTwo*)
endif()
if(NOT TUTTI_SANITIZERS)
  tutti_repeat_suites(StripedTls PROGRAM core_tests SUITES Faults Messages Mismatch OneSided Uneven
    ENVIRONMENT TUTTI_TRANSPORT=tcp TUTTI_TLS=secret TUTTI_SOCKETS=3 WITHOUT *TwoBillion* *LongWait* *ManyRanksOnTwo*)
endif()
if(TUTTI_WITH_LIBFABRIC AND NOT TUTTI_SANITIZERS)
  tutti_repeat_suites(Libfabric ENVIRONMENT TUTTI_TRANSPORT=fabric
    WITHOUT *TwoBillion* *LongWait* *AThousand* *WorldRanksToo *AFurtherLoss*)
endif()

add_subdirectory(cuda)
add_subdirectory(differential)

tutti_test_program(fabric_tests
  SOURCES net/fabric_inbox_test.cpp net/fabric_process_test.cpp net/fabric_test.cpp support/fabric_job.cpp
  LINKS test_support tutti_bootstrap tutti_watchdog)
target_compile_definitions(fabric_tests PRIVATE TUTTI_WITH_LIBFABRIC=$<BOOL:${TUTTI_WITH_LIBFABRIC}>)
if(TUTTI_WITH_LIBFABRIC)
  find_library(TUTTI_LIBFABRIC fabric REQUIRED)
  add_library(strict_fabric SHARED net/strict_fabric/rules.cpp net/strict_fabric/wrapper.cpp)
  target_include_directories(strict_fabric SYSTEM PRIVATE ${TUTTI_LIBFABRIC_INCLUDE_DIR})
  target_compile_definitions(strict_fabric PRIVATE REAL_LIBFABRIC="${TUTTI_LIBFABRIC}")
  set_target_properties(strict_fabric PROPERTIES
    OUTPUT_NAME fabric SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/strict-fabric)
  target_sources(fabric_tests PRIVATE net/fabric_adapters_test.cpp net/fabric_memory_test.cpp)
  target_compile_definitions(fabric_tests PRIVATE STRICT_FABRIC="$<TARGET_FILE:strict_fabric>")
  add_dependencies(fabric_tests strict_fabric)
endif()

tutti_test_program(compat_tests
  SOURCES compat/acl_test.cpp compat/failures_test.cpp compat/fork_test.cpp compat/hccl_test.cpp compat/nccl_test.cpp
          compat/ipc_test.cpp compat/nccl_device_test.cpp
          compat/pitfalls_test.cpp compat/recovery_test.cpp compat/runtime_test.cpp
  LINKS test_support amdhip64 cudart hccl nccl)
target_sources(compat_tests PRIVATE
  compat/device_math_test.cpp compat/hip_vectors_test.cpp compat/markers_test.cpp compat/narrow_floats_test.cpp)
# These see the headers as nvcc or hipcc shows them.
set_source_files_properties(compat/device_math_test.cpp compat/narrow_floats_test.cpp
  PROPERTIES COMPILE_DEFINITIONS __CUDACC__)
set_source_files_properties(compat/hip_vectors_test.cpp
  PROPERTIES COMPILE_DEFINITIONS "__HIPCC__;__HIP_PLATFORM_AMD__")

if(NOT TUTTI_SANITIZERS)
  add_subdirectory(kernel)
  tutti_test_program(resource_tests SOURCES base/large_files_test.cpp comm/resources_test.cpp LINKS test_support)
  add_subdirectory(soak)
endif()

if(TUTTI_BUILD_COMMAND)
  tutti_test_program(command_tests SOURCES cli/cores_test.cpp cli/workload_test.cpp LINKS test_support tutti_cli_bench)

  add_executable(settings_page ${PROJECT_SOURCE_DIR}/scripts/settings_page.cpp)
  target_link_libraries(settings_page PRIVATE tutti_base)

  find_program(PYTEST NAMES pytest-3 pytest REQUIRED)
  foreach(subject bench check compat compat_builds cuda diagnosis docs explain help hosts install launchers mpi mpi_programs plan_files progress run tune)
    add_test(NAME Command.${subject}
      COMMAND ${PYTEST} -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/cli/test_${subject}.py)
    # Some of them name fixed ports.
    set_tests_properties(Command.${subject} PROPERTIES TIMEOUT 600 RESOURCE_LOCK ports COST 100
      ENVIRONMENT "TUTTI_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
  endforeach()
  add_test(NAME Site COMMAND ${PYTEST} -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/cli/test_site.py)
  set_tests_properties(Site PROPERTIES TIMEOUT 600 COST 100
    ENVIRONMENT "TUTTI_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endif()
