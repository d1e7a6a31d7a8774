// An ordinary CUDA program. Each device fills a buffer with a kernel, NCCL sums the buffers, and a second
// kernel adds up the result. Tutti's drop-in nvcc, installed under $PREFIX, compiles it for the CPU.
//
//   . $PREFIX/lib/tutti/compat/env.sh
//   nvcc examples/nccl_kernels.cu -lnccl
//   ./a.out
#include <cuda_runtime.h>
#include <nccl.h>

#include <cstdio>

constexpr int kDevices = 3;
constexpr int kCount = 1000;

__global__ void fill(int* values, int factor) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < kCount) values[at] = at * factor;
}

__global__ void add_up(const int* values, int* total) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  int sum = at < kCount ? values[at] : 0;
  for (int distance = warpSize / 2; distance > 0; distance /= 2) sum += __shfl_down_sync(~0U, sum, distance);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, sum);
}

int main() {
  ncclComm_t comms[kDevices];
  int* values[kDevices];
  if (ncclCommInitAll(comms, kDevices, nullptr) != ncclSuccess) return 1;
  for (int device = 0; device < kDevices; ++device) {
    cudaSetDevice(device);
    cudaMalloc(&values[device], kCount * sizeof(int));
    fill<<<8, 128>>>(values[device], device + 1);
  }
  ncclGroupStart();
  for (int device = 0; device < kDevices; ++device)
    ncclAllReduce(values[device], values[device], kCount, ncclInt, ncclSum, comms[device], nullptr);
  ncclGroupEnd();

  int* total = nullptr;
  cudaMallocManaged(&total, sizeof(int));
  *total = 0;
  add_up<<<8, 128>>>(values[kDevices - 1], total);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::printf("the total is %d\n", *total);
  for (ncclComm_t comm : comms) ncclCommDestroy(comm);
}
