function(kernel_test_program name compiler runtime)
  foreach(source IN LISTS ARGN)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}_${source}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} ${compiler} DEPFILE ${object}.d VERBATIM
      COMMAND ${compiler} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -Wall -Wextra -Werror -fPIC -I${PROJECT_SOURCE_DIR}/tests
              -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  add_executable(${name} ${objects})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE ${runtime} GTest::gtest_main)
  gtest_discover_tests(${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 60)
endfunction()

kernel_test_program(cuda_kernels compat_nvcc cudart launches_test.cu variables_test.cu waits_test.cu)
kernel_test_program(hip_kernels compat_hipcc amdhip64 waits_test.cu)
