// An ordinary MPI program that computes pi by integrating 4 / (1 + x * x) from 0 to 1. `tutti mpi` runs its
// collectives on Tutti.
//
//   mpicxx examples/pi_with_mpi.cpp -o pi
//   mpirun -n 2 tutti mpi -- ./pi
#include <mpi.h>

#include <cstdio>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int steps = rank == 0 ? 100'000 : 0;
  MPI_Bcast(&steps, 1, MPI_INT, 0, MPI_COMM_WORLD);

  double pi = 0;
  for (int step = rank; step < steps; step += ranks) {
    const double x = (step + 0.5) / steps;
    pi += 4 / (1 + x * x) / steps;
  }
  MPI_Allreduce(MPI_IN_PLACE, &pi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) std::printf("pi %.8f\n", pi);
  return MPI_Finalize();
}
