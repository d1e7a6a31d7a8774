// An ordinary HCCL program that runs an all-reduce with one thread per device. With Tutti's drop-in
// libraries, installed under $PREFIX, it needs no accelerator.
//
//   . $PREFIX/lib/tutti/compat/env.sh
//   c++ examples/hccl_threads.cpp -I$ASCEND_HOME_PATH/include -L$ASCEND_HOME_PATH/lib64 -lhccl -lascendcl
//   ./a.out
#include <thread>

#include "hccl_check.h"

static void run_rank(const HcclRootInfo* root, uint32_t rank, uint32_t ranks) {
  HcclComm comm = nullptr;
  aclrtStream stream = nullptr;
  check(aclrtSetDevice(static_cast<int32_t>(rank)));
  check(HcclCommInitRootInfo(ranks, root, rank, &comm));
  check(aclrtCreateStream(&stream));

  void* const values = device_floats(1001, static_cast<float>(rank));
  check(HcclAllReduce(values, values, 1001, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
  check(aclrtSynchronizeStream(stream));
  std::printf("rank %u of %u: %g\n", rank, ranks, first_float(values));

  check(aclrtFree(values));
  check(HcclCommDestroy(comm));
  check(aclrtDestroyStream(stream));
  check(aclrtResetDevice(static_cast<int32_t>(rank)));
}

int main() {
  uint32_t devices = 0;
  HcclRootInfo root;
  check(aclInit(nullptr));
  check(aclrtGetDeviceCount(&devices));
  check(aclrtSetDevice(0));
  check(HcclGetRootInfo(&root));

  std::vector<std::thread> threads(devices);
  for (uint32_t rank = 0; rank < devices; ++rank) threads[rank] = std::thread(run_rank, &root, rank, devices);
  for (std::thread& thread : threads) thread.join();
  check(aclFinalize());
}
