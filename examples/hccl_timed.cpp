// An ordinary HCCL program that times all-reduces with events, with one MPI process per device. With Tutti's
// drop-in libraries, installed under $PREFIX, it needs no accelerator.
//
//   . $PREFIX/lib/tutti/compat/env.sh
//   mpicxx examples/hccl_timed.cpp -I$ASCEND_HOME_PATH/include -L$ASCEND_HOME_PATH/lib64 -lhccl -lascendcl
//   mpirun -n 2 ./a.out
#include <mpi.h>

#include "hccl_check.h"

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  check(aclInit(nullptr));
  check(aclrtSetDevice(rank));

  HcclRootInfo root;
  if (rank == 0) check(HcclGetRootInfo(&root));
  MPI_Bcast(&root, HCCL_ROOT_INFO_BYTES, MPI_CHAR, 0, MPI_COMM_WORLD);
  HcclComm comm = nullptr;
  aclrtStream stream = nullptr;
  aclrtEvent start = nullptr;
  aclrtEvent stop = nullptr;
  check(HcclCommInitRootInfo(ranks, &root, rank, &comm));
  check(aclrtCreateStream(&stream));
  check(aclrtCreateEvent(&start));
  check(aclrtCreateEvent(&stop));

  const size_t count = 1 << 20;
  const int rounds = 20;
  void* const in = device_floats(count, static_cast<float>(rank + 1));
  void* const out = device_floats(count, 0);
  check(aclrtRecordEvent(start, stream));
  for (int round = 0; round < rounds; ++round)
    check(HcclAllReduce(in, out, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
  check(aclrtRecordEvent(stop, stream));
  check(aclrtSynchronizeStream(stream));
  float milliseconds = 0;
  check(aclrtEventElapsedTime(&milliseconds, start, stop));
  if (rank == 0) std::printf("sum %g, %.3f ms for each call\n", first_float(out), milliseconds / rounds);

  check(aclrtDestroyEvent(start));
  check(aclrtDestroyEvent(stop));
  check(aclrtFree(in));
  check(aclrtFree(out));
  check(aclrtDestroyStream(stream));
  check(HcclCommDestroy(comm));
  check(aclFinalize());
  MPI_Finalize();
}
