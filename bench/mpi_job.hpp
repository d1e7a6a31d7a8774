// The frame of a benchmark that runs under mpirun.
#pragma once

#include <mpi.h>

#include <cstdio>
#include <tutti/tutti.hpp>

namespace tutti::bench {

// Calls `body` with a communicator of MPI's ranks.
template <class Body>
int run_under_mpi(int argc, char** argv, Body body) {
  MPI_Init(&argc, &argv);
  try {
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    Id id = create_id();
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    body(Communicator(id, rank, ranks));
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s: %s\n", argv[0], error.what()));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}

}  // namespace tutti::bench
