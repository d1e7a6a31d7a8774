// An ordinary RCCL program that runs a reduce-scatter with one MPI process per device. With Tutti's drop-in
// libraries, installed under $PREFIX, it needs no GPU.
//
//   . $PREFIX/lib/tutti/compat/env.sh
//   hipcc examples/rccl_reduce_scatter.cu -lmpi -lrccl
//   mpirun -n 2 ./a.out
#include <hip/hip_runtime.h>
#include <mpi.h>
#include <rccl.h>

#include <cstdio>
#include <vector>

static void check(hipError_t error) {
  if (error == hipSuccess) return;
  std::fprintf(stderr, "HIP: %s\n", hipGetErrorString(error));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  std::fprintf(stderr, "RCCL: %s\n", ncclGetErrorString(result));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  check(hipSetDevice(rank));

  ncclUniqueId id;
  if (rank == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t comm = nullptr;
  check(ncclCommInitRank(&comm, ranks, id, rank));

  std::vector<int> values(4 * ranks);
  for (size_t index = 0; index < values.size(); ++index) values[index] = 100 * rank + static_cast<int>(index);
  int* in = nullptr;
  int* out = nullptr;
  hipStream_t stream = nullptr;
  check(hipStreamCreate(&stream));
  check(hipMalloc(&in, values.size() * sizeof(int)));
  check(hipMalloc(&out, 4 * sizeof(int)));
  check(hipMemcpy(in, values.data(), values.size() * sizeof(int), hipMemcpyHostToDevice));
  check(ncclReduceScatter(in, out, 4, ncclInt, ncclSum, comm, stream));
  check(hipStreamSynchronize(stream));
  check(hipMemcpy(values.data(), out, 4 * sizeof(int), hipMemcpyDeviceToHost));
  std::printf("rank %d: %d %d %d %d\n", rank, values[0], values[1], values[2], values[3]);

  check(hipFree(in));
  check(hipFree(out));
  check(hipStreamDestroy(stream));
  check(ncclCommDestroy(comm));
  MPI_Finalize();
}
