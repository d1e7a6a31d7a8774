add_executable(instructions instructions.cpp)
target_link_libraries(instructions PRIVATE tutti_cli_bench)

add_executable(startup startup.cpp)
target_link_libraries(startup PRIVATE Tutti::tutti)

add_executable(gpu_all_reduce gpu_all_reduce.cpp ${PROJECT_SOURCE_DIR}/src/cuda/driver.cpp)
target_include_directories(gpu_all_reduce PRIVATE $<TARGET_PROPERTY:tutti_cuda,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(gpu_all_reduce PRIVATE Tutti::tutti tutti_base ${CMAKE_DL_LIBS})

if(TUTTI_WITH_NCCL)
  add_executable(through_nccl through_nccl.cpp)
  target_link_libraries(through_nccl PRIVATE tutti_cli_bench cudart nccl)
endif()

if(TUTTI_BUILD_MPI_BENCHMARK)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  foreach(name moe_versus_mpi versus_mpi)
    add_executable(${name} ${name}.cpp)
    target_link_libraries(${name} PRIVATE tutti_kernels tutti_cli_bench MPI::MPI_CXX)
  endforeach()
endif()
