// An NCCL program whose four ranks share GPU 0, which Tutti's NCCL library for real GPUs allows. It needs
// NVIDIA's nvcc, a GPU, and Tutti installed under $PREFIX.
//
//   NCCL=$PREFIX/lib/tutti/cuda
//   nvcc -std=c++20 examples/nccl_on_one_gpu.cpp -I$NCCL/include -L$NCCL/lib -lnccl
//   LD_LIBRARY_PATH=$NCCL/lib:$LD_LIBRARY_PATH ./a.out
#include <cuda_runtime.h>
#include <nccl.h>

#include <array>
#include <cstdio>
#include <stdexcept>

static void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

static void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetLastError(nullptr));
}

int main() try {
  constexpr int kRanks = 4;
  const std::array<int, kRanks> devices{};
  std::array<ncclComm_t, kRanks> comms{};
  check(ncclCommInitAll(comms.data(), kRanks, devices.data()));

  std::array<int, kRanks> values{1, 20, 300, 4000};
  int* data = nullptr;
  check(cudaSetDevice(0));
  check(cudaMalloc(&data, sizeof values));
  check(cudaMemcpyAsync(data, values.data(), sizeof values, cudaMemcpyHostToDevice, nullptr));
  check(ncclGroupStart());
  for (int rank = 0; rank < kRanks; ++rank)
    check(ncclAllReduce(data + rank, data + rank, 1, ncclInt, ncclSum, comms[rank], nullptr));
  check(ncclGroupEnd());
  check(cudaMemcpyAsync(values.data(), data, sizeof values, cudaMemcpyDeviceToHost, nullptr));
  check(cudaStreamSynchronize(nullptr));
  std::printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);

  for (ncclComm_t comm : comms) check(ncclCommDestroy(comm));
  check(cudaFree(data));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
