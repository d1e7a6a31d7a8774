add_executable(instructions instructions.cpp)
target_link_libraries(instructions PRIVATE tutti_cli_bench)

add_executable(startup startup.cpp)
target_link_libraries(startup PRIVATE Tutti::tutti)

add_executable(planning planning.cpp)
target_link_libraries(planning PRIVATE tutti_select)

add_executable(threads threads.cpp)
target_link_libraries(threads PRIVATE Tutti::tutti)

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
  foreach(name busy_machine moe_versus_mpi versus_mpi)
    add_executable(${name} ${name}.cpp)
    target_link_libraries(${name} PRIVATE tutti_kernels tutti_cli_bench MPI::MPI_CXX)
  endforeach()
  # Every MPI library has the binary interface of Open MPI or that of MPICH.
  set(TUTTI_MPICH_PREFIX "" CACHE PATH "An MPICH, for a second build of versus_mpi")
  if(TUTTI_MPICH_PREFIX)
    add_executable(versus_mpich versus_mpi.cpp)
    target_include_directories(versus_mpich SYSTEM PRIVATE ${TUTTI_MPICH_PREFIX}/include)
    target_compile_definitions(versus_mpich PRIVATE MPICH_SKIP_MPICXX)
    target_link_libraries(versus_mpich PRIVATE tutti_kernels tutti_cli_bench ${TUTTI_MPICH_PREFIX}/lib/libmpi.so)
  endif()
endif()
