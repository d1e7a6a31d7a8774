// Shared memory, and the variables of each device.
#include <utility>

#include "kernel/support.hpp"

namespace tutti::test {

extern __device__ int counter;
__device__ int counter = 100, *pointer = &counter;
__constant__ int weights[3] = {1, 2, 3};
__device__ __managed__ int total;
__device__ const int kFixed[] = {7, 8};

namespace {

__device__ int twice(int value) { return 2 * value; }
__device__ int (*function)(int) = twice;

__global__ void weigh(int* out) {
  *pointer += weights[0] + weights[2];
  *out = function(counter) + kFixed[1];
  atomicAdd(&total, counter);
}

TEST(Symbols, EachDeviceHasItsOwn) {
  for (int device = 0; device < 3; ++device) {
    EXPECT_OK(cudaSetDevice(device));
    const int last = 10 * device;
    EXPECT_OK(cudaMemcpyToSymbol(weights, &last, sizeof last, 2 * sizeof last));
  }
  total = 4000;
  for (int device = 0; device < 3; ++device) {
    EXPECT_OK(cudaSetDevice(device));
    const OnDevice<int> out(1);
    weigh<<<1, 1>>>(out);
    int read = 0;
    EXPECT_OK(cudaMemcpyFromSymbol(&read, counter, sizeof read));
    EXPECT_EQ(read, 101 + 10 * device);
    EXPECT_EQ(out.read()[0], 2 * read + 8);
  }
  EXPECT_EQ(total, 4333);

  int read[4] = {};
  EXPECT_OK(cudaDeviceReset());
  EXPECT_OK(cudaMemcpyFromSymbol(read, weights, sizeof weights));
  EXPECT_EQ(read[2], 3);
  EXPECT_EQ(cudaMemcpyFromSymbol(read, weights, sizeof read), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyToSymbol(&counter, read, sizeof(int)), cudaErrorInvalidSymbol);
  cudaGetLastError();
}

__constant__ int own_digit;

__global__ void append_own_digit(int* out) { *out = *out * 10 + own_digit; }

TEST(Symbols, AreOfTheCapturedDeviceInAGraph) {
  const OnDevice<int> out(1);
  cudaStream_t streams[3] = {};
  for (int device = 0; device < 3; ++device) {
    const int digit = device + 1;
    EXPECT_OK(cudaSetDevice(device));
    EXPECT_OK(cudaStreamCreate(&streams[device]));
    EXPECT_OK(cudaMemcpyToSymbol(own_digit, &digit, sizeof digit));
  }
  cudaEvent_t event = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  EXPECT_OK(cudaEventCreate(&event));
  EXPECT_OK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  for (const int device : {0, 1}) {
    append_own_digit<<<1, 1, 0, streams[device]>>>(out);
    EXPECT_OK(cudaEventRecordWithFlags(event, streams[device]));
    EXPECT_OK(cudaStreamWaitEvent(streams[1 - device], event));
  }
  EXPECT_OK(cudaStreamEndCapture(streams[0], &graph));
  EXPECT_OK(cudaGraphInstantiate(&exec, graph, 0));
  for (const int device : {0, 2}) {
    EXPECT_OK(cudaGraphLaunch(exec, streams[device]));
    EXPECT_OK(cudaStreamSynchronize(streams[device]));
  }
  EXPECT_EQ(out.read(), Ints{1212});
}

extern __shared__ int at_file_scope[];

template <class T>
__global__ void reverse_in_blocks(T* values) {
  static __shared__ std::pair<T, T> pairs[37], __attribute__((unused)) spare;
  __shared__ union {
    T one;
    char bytes[sizeof(T)];
  } either;
  extern __shared__ __align__(16) unsigned char bytes[];
  static_assert(sizeof pairs == 74 * sizeof(T));
  T* const own = values + blockIdx.x * blockDim.x;
  pairs[threadIdx.x].second = own[threadIdx.x];
  reinterpret_cast<int*>(bytes)[threadIdx.x] = static_cast<int>(threadIdx.x) * 10'000;
  if (threadIdx.x == 36) either.one = blockIdx.x * 1'000'000;
  __syncthreads();
  own[threadIdx.x] = pairs[36 - threadIdx.x].second + at_file_scope[36 - threadIdx.x] + either.one;
}

TEST(SharedMemory, IsOfOneBlockEvenWhileStreamsRunAtOnce) {
  constexpr int kCount = 37 * 200;
  const Ints input = table<int>(kCount, [](int at) { return at; });
  const OnDevice<int> first(input);
  const OnDevice<int> second(input);
  for (int* values : {first.get(), second.get()}) {
    cudaStream_t stream = nullptr;
    EXPECT_OK(cudaStreamCreate(&stream));
    reverse_in_blocks<<<200, 37, 37 * sizeof(int), stream>>>(values);
  }
  const Ints wanted =
      table<int>(kCount, [](int at) { return at / 37 * 1'000'037 + (36 - at % 37) * 10'001; });
  EXPECT_EQ(first.read(), wanted);
  EXPECT_EQ(second.read(), wanted);
}

TEST(Memory, RowsKeepTheirPitch) {
  const Ints rows = table<int>(15, [](int at) { return at + 1; });
  int* memory = nullptr;
  std::size_t pitch = 0;
  Ints read(6);
  EXPECT_OK(cudaMallocPitch(&memory, &pitch, 20, 3));
  EXPECT_OK(cudaMemcpy2D(memory, pitch, rows.data(), 20, 20, 3, cudaMemcpyHostToDevice));
  EXPECT_OK(cudaMemcpy2DAsync(read.data(), 8, memory + 1, pitch, 8, 3, cudaMemcpyDeviceToHost));
  EXPECT_EQ(read, (Ints{2, 3, 7, 8, 12, 13}));
  EXPECT_OK(cudaFree(memory));
}

}  // namespace
}  // namespace tutti::test
