add_executable(startup startup.cpp)
target_link_libraries(startup PRIVATE Tutti::tutti)

if(TUTTI_WITH_NCCL)
  add_executable(through_nccl through_nccl.cpp)
  target_link_libraries(through_nccl PRIVATE tutti_measure cudart nccl)
endif()

if(TUTTI_BUILD_MPI_BENCHMARK)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  add_executable(versus_mpi versus_mpi.cpp)
  target_link_libraries(versus_mpi PRIVATE tutti_measure MPI::MPI_CXX)
endif()
