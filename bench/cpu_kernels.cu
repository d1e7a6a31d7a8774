// Times kernels that run on the CPU beside plain loops that do the same work, in turns.
// Example: nvcc -O2 bench/cpu_kernels.cu && ./a.out
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

namespace {

constexpr int kCount = 16 << 20;
constexpr int kThreads = 256;
constexpr int kRounds = 9;

__global__ void saxpy(int count, float factor, const float* x, float* y) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < count) y[at] = factor * x[at] + y[at];
}

__global__ void saxpy_in_strides(int count, float factor, const float* x, float* y) {
  for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x)
    y[at] = factor * x[at] + y[at];
}

__global__ void block_sums(const float* x, float* sums) {
  __shared__ float partial[kThreads];
  partial[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (unsigned width = kThreads / 2; width > 0; width /= 2) {
    __syncthreads();
    if (threadIdx.x < width) partial[threadIdx.x] += partial[threadIdx.x + width];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

// The loops are vectorised whatever the command line says.
[[gnu::optimize("O3"), gnu::noinline]] void saxpy_loop(int count, float factor, const float* x, float* y) {
  for (int at = 0; at < count; ++at) y[at] = factor * x[at] + y[at];
}

[[gnu::optimize("O3"), gnu::noinline]] void block_sums_loop(int count, const float* x, float* sums) {
  for (int block = 0; block < count / kThreads; ++block) {
    float sum = 0;
    for (int at = 0; at < kThreads; ++at) sum += x[block * kThreads + at];
    sums[block] = sum;
  }
}

template <class Work>
double milliseconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  cudaDeviceSynchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

template <class Kernel, class Loop>
void compare(const char* name, Kernel kernel, Loop loop) {
  std::vector<double> kernels;
  std::vector<double> loops;
  for (int round = 0; round < kRounds; ++round) {
    kernels.push_back(milliseconds_of(kernel));
    loops.push_back(milliseconds_of(loop));
  }
  std::sort(kernels.begin(), kernels.end());
  std::sort(loops.begin(), loops.end());
  std::printf("%s: kernel %.2f ms, loop %.2f ms, ratio %.2f\n", name, kernels[kRounds / 2],
              loops[kRounds / 2], kernels[kRounds / 2] / loops[kRounds / 2]);
}

}  // namespace

int main() {
  float* memory = nullptr;
  if (cudaMallocManaged(&memory, sizeof(float) * 3 * kCount) != cudaSuccess) return 1;
  float* const x = memory;
  float* const by_kernel = x + kCount;
  float* const by_loop = by_kernel + kCount;
  for (int at = 0; at < kCount; ++at) x[at] = by_kernel[at] = by_loop[at] = static_cast<float>(at % 1001);

  compare(
      "saxpy of 16M elements", [=] { saxpy<<<kCount / kThreads, kThreads>>>(kCount, 3, x, by_kernel); },
      [=] { saxpy_loop(kCount, 3, x, by_loop); });
  compare(
      "the same in strides of 1,024 blocks",
      [=] { saxpy_in_strides<<<1024, kThreads>>>(kCount, 3, x, by_kernel); },
      [=] { saxpy_loop(kCount, 3, x, by_loop); });
  constexpr int kSummed = 1 << 20;
  compare(
      "sums of 1M elements, with 8 barriers",
      [=] { block_sums<<<kSummed / kThreads, kThreads>>>(x, by_kernel); },
      [=] { block_sums_loop(kSummed, x, by_loop); });
  const bool agree = std::equal(by_kernel, by_kernel + kCount, by_loop);
  std::puts(agree ? "the results agree" : "the results differ");
  return agree ? 0 : 1;
}
