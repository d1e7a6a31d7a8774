add_library(simulated_grid STATIC simulated_grid.cpp)
target_include_directories(simulated_grid PUBLIC . $<TARGET_PROPERTY:tutti_cuda,INTERFACE_INCLUDE_DIRECTORIES>)
# The bodies read memory as words of any width, as a GPU does.
target_compile_options(simulated_grid PRIVATE -fno-strict-aliasing)
if(NOT TUTTI_SANITIZERS)
  target_compile_options(simulated_grid PRIVATE -O1)
endif()

set(fake_folder ${PROJECT_BINARY_DIR}/fake-cuda)
add_library(fake_cuda SHARED driver/devices.cpp driver/launches.cpp driver/memory.cpp driver/runtime.cpp
  driver/scheduler.cpp driver/streams.cpp)
target_include_directories(fake_cuda PRIVATE ${PROJECT_SOURCE_DIR}/compat)
target_link_libraries(fake_cuda PRIVATE simulated_grid tutti tutti_base tutti_compat)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${fake_folder})
set(on_fake LD_LIBRARY_PATH=${fake_folder})

add_library(cuda_program STATIC program.cpp)
target_include_directories(cuda_program PUBLIC . $<TARGET_PROPERTY:tutti_cuda,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(cuda_program PUBLIC tutti ${CMAKE_DL_LIBS})

add_executable(gpu_core_tests detour/calls.cpp detour/experts.cpp detour/mirror.cpp)
target_link_libraries(gpu_core_tests PRIVATE core_suites cuda_program GTest::gtest_main)
add_dependencies(gpu_core_tests fake_cuda)

add_executable(gpu_tests kernels_test.cpp nccl_on_gpu_test.cpp cost_test.cpp failures_test.cpp
  independence_test.cpp interpreter_test.cpp programs_test.cpp streams_test.cpp
  ${PROJECT_SOURCE_DIR}/src/cuda/command_writer.cpp)
target_include_directories(gpu_tests PRIVATE $<TARGET_PROPERTY:nccl,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(gpu_tests PRIVATE
  cuda_program nccl_for_cuda simulated_grid test_support tutti_comm GTest::gtest_main)
add_dependencies(gpu_tests fake_cuda)
if(TUTTI_SANITIZERS MATCHES thread)
  set(one_thread -GpuKernels.*)
endif()
gtest_discover_tests(gpu_tests TEST_FILTER *${one_thread} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 300 ENVIRONMENT ${on_fake})

# Left out are the tests that are too large for the fake, measure the host's memory or time, count on a first
# call that waits for nobody, or on a stream that nobody waits for.
set(host_only *TwoBillion* *AThousand* *LongWait* *NeverPassesForSuccess* *AtDestroyAtTheLatest
  *TimeOutOnlyWhileAThreadWaitsForThem *ArriveInNumbers* *AmongManyOnAnUnorderedStream *PassManyThat*)
# In these, several threads queue work behind calls that wait for each other.
set(need_own_queues *ByManyThreads *AtOnceUnderDifferentTags)
function(tutti_repeat_on_gpu name)
  cmake_parse_arguments(PARSE_ARGV 1 repeat "" "" "ENVIRONMENT;SUITES;WITHOUT")
  tutti_repeat_suites(${name} PROGRAM gpu_core_tests SUITES ${repeat_SUITES}
    ENVIRONMENT ${on_fake} ${repeat_ENVIRONMENT} WITHOUT ${host_only} ${repeat_WITHOUT})
endfunction()

set(moving Collectives Experts Messages Uneven)
set(failing Faults Mismatch)
if(TUTTI_SANITIZERS)
  set(long *EveryRankCount*/? *EveryRankCount*/13 *EveryType* *RandomShapes *CarryLong*)
  tutti_repeat_on_gpu(OneGpu SUITES ${moving} ${failing} WITHOUT ${long} ${need_own_queues})
  tutti_repeat_on_gpu(GpusOnHosts SUITES Collectives Uneven ENVIRONMENT TEST_HOSTS=1+2/3 WITHOUT ${long})
else()
  tutti_repeat_on_gpu(OneGpu SUITES ${moving} ${failing} Diagnosis Plans Recovery Subgroups WITHOUT *ByManyThreads)
  tutti_repeat_on_gpu(GpusOnHosts SUITES ${moving} ${failing} Subgroups
    ENVIRONMENT TEST_HOSTS=1+2/3 TEST_GPUS=3 FAKE_CUDA=own_queues WITHOUT *EveryType* */8 */13)
  tutti_repeat_on_gpu(NoPeerAccess SUITES ${moving} ENVIRONMENT TEST_GPUS=3 FAKE_CUDA=no_peers
    WITHOUT ${need_own_queues} *BeyondTheCache */8 */13)
  tutti_repeat_on_gpu(GpuEach SUITES Collectives Uneven ENVIRONMENT TEST_GPUS=8 FAKE_CUDA=allocations_wait,reorders
    WITHOUT *EveryType* *BeyondTheCache */8 */13)
  add_test(NAME GpusOnHosts.RandomPrograms COMMAND gpu_tests --gtest_filter=Gpu.RandomPrograms*)
  set_tests_properties(GpusOnHosts.RandomPrograms PROPERTIES TIMEOUT 300 ENVIRONMENT "${on_fake};TEST_HOSTS=1+2/3")
  foreach(test ACallHasItsPlace ACallSees CallsRunAhead TheCallsOfAGroup ADeadPeer AnAbort CallsReturn
      OtherStreams AReceiveDoesNot AGroupPairsUp AStreamThatHolds)
    add_test(NAME GpusOnHosts.${test} COMMAND gpu_tests --gtest_filter=Gpu.${test}*)
    set_tests_properties(GpusOnHosts.${test} PROPERTIES TIMEOUT 300 ENVIRONMENT "${on_fake};TEST_HOSTS=1+2/3")
  endforeach()
endif()

if(TARGET gpu_kernels)
  # The Python tests ask for the fake alone, and it may be told to need the kernels' file.
  add_dependencies(fake_cuda gpu_kernels)
  file(REAL_PATH ${TUTTI_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH toolkit_programs)
  add_library(toolkit_check OBJECT toolkit_check.cpp)
  target_include_directories(toolkit_check SYSTEM PRIVATE ${toolkit_programs}/../include)
  target_link_libraries(toolkit_check PRIVATE cuda_program)
endif()
