// The ways of declaring and launching a kernel, and its place in streams and graphs.
#undef NDEBUG
#include <cassert>
#include <csignal>
#include <type_traits>

#include "kernel/support.hpp"

namespace tutti::test {
namespace {

__global__ void number(int* out, int first = 5) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  // Each thread has its own parameters.
  out += block * blockDim.x * blockDim.y * blockDim.z + thread;
  first += static_cast<int>(block * 1000 + thread);
  *out += first;
}

TEST(Launches, CoverTheGridOnce) {
  const OnDevice<int> out(30 * 105);
  number<<<dim3(3, 5, 2), dim3(7, 3, 5)>>>(out);
  EXPECT_EQ(out.read(), table<int>(30 * 105, [](int at) { return 5 + at / 105 * 1000 + at % 105; }));
}

__global__ void append(int* out, int digit) { *out = *out * 10 + digit; }

namespace inner {
template <class T, int kDigit = 2, class = std::enable_if_t<(kDigit > 0)>>
__global__ void __launch_bounds__(32) scale(T* out, int scale) {
  *out = *out * scale + kDigit;
}
template <>
__global__ void scale<int, 9>(int* out, int /*scale*/) {
  *out = *out * 10 + 4;
}
template <class... Digits>
static void __global__ all_of(int* out, Digits... digits) {
  ((*out = *out * 10 + digits), ...);
}
}  // namespace inner

struct Stream {
  template <class T>
  int operator<<(T value) const {
    return value;
  }
};

#define LAUNCH(kernel, ...) kernel<<<1, 1>>>(__VA_ARGS__)

TEST(Launches, TakeEveryFormOfCallee) {
  const OnDevice<int> out(1);
  const struct { void (*list[1])(int*, int); } kernels{{append}};
  const int one = Stream().operator<< <int>(1'001 % 1'000);
  EXPECT_STREQ(R"x(")a<<<1, 1>>>()x",
               "\")a<<"
               "<1, 1>>"
               ">(");
  if (one == 1) (*kernels.list[0])<<<one, one>>>(out, 1);
  ::tutti::test::inner::scale<<<1, 1>>>(out.get(), 10);
  inner::scale<int, (6 >> 1)><<<1, std::integral_constant<int, 1>::value>>>(out, 10);
  // clang-format off
  inner::scale<int, 9> << <1, 1 >> > (out, 0);
  // clang-format on
  one == 0 ? append<<<1, 9>>>(out, 0) : kernels.list[0]<<<1, 1>>>(out, 5);
  LAUNCH(inner::all_of, out.get(), 6, 7);
  append<<<1, 1>>>(out, (append<<<1, 1>>>(out, 8), 9));
  EXPECT_EQ(out.read(), Ints{123456789});
}

__global__ void overloaded(int* out) { *out += 1; }
__global__ void overloaded(int* out, long more) { *out += static_cast<int>(more); }

TEST(Launches, ByAddressKnowTheTypes) {
  const OnDevice<int> memory(1);
  int* out = memory;
  int ten = 10;
  long more = 30;
  void* with_int[] = {static_cast<void*>(&out), &ten};
  void* with_long[] = {static_cast<void*>(&out), &more};
  EXPECT_OK(cudaLaunchKernel(static_cast<void (*)(int*, long)>(overloaded), 1, 2, with_long));
  EXPECT_OK(cudaLaunchKernel(static_cast<void (*)(int*)>(overloaded), 1, 3, with_long));
  EXPECT_OK(
      cudaLaunchKernel(reinterpret_cast<const void*>(&inner::scale<int, 7>), 1, 1, with_int, 0, nullptr));
  const cudaLaunchConfig_t config{1, 1, 0, nullptr, nullptr, 0};
  EXPECT_OK(cudaLaunchKernelEx(&config, inner::all_of<int, char>, out, 1L, 2));
  EXPECT_EQ(memory.read(), Ints{63712});
  EXPECT_EQ(cudaLaunchKernel(&ten, 1, 1, with_int), cudaErrorInvalidDeviceFunction);
  EXPECT_EQ(cudaLaunchKernel(append, 1, 1025, with_int), cudaErrorInvalidConfiguration);
  cudaGetLastError();
}

__global__ void through_references(int& count, int (&pair)[2], int step) {
  atomicAdd(&count, step);
  pair[threadIdx.x] += step;
}

TEST(Launches, WriteThroughReferences) {
  struct Counts {
    int count, pair[2];
  };
  const OnDevice<Counts> memory(1);
  Counts& counts = *memory.get();
  through_references<<<1, 2>>>(counts.count, counts.pair, 3);
  const cudaLaunchConfig_t config{1, 1, 0, nullptr, nullptr, 0};
  EXPECT_OK(cudaLaunchKernelEx(&config, through_references, counts.count, counts.pair, 10));
  const Counts read = memory.read()[0];
  EXPECT_EQ((Ints{read.count, read.pair[0], read.pair[1]}), (Ints{16, 13, 3}));
}

TEST(Launches, ThatNoDeviceCouldRunAreRefused) {
  const OnDevice<int> out(1);
  for (const dim3 block : {dim3(1025), dim3(0), dim3(33, 32), dim3(1, 1, 65)}) {
    append<<<1, block>>>(out, 1);
    EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidConfiguration);
  }
  append<<<dim3(1, 65536), 1>>>(out, 1);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidConfiguration);
  append<<<1, 1, 1 << 20>>>(out, 1);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  append(out, 1);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMissingConfiguration);
  EXPECT_EQ(out.read(), Ints{0});
}

TEST(Launches, KeepTheirOrderInGraphs) {
  const OnDevice<int> out(1);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  EXPECT_OK(cudaStreamCreate(&stream));
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int digit = 1; digit <= 2; ++digit) append<<<1, digit, 0, stream>>>(out, digit);
  EXPECT_OK(cudaStreamEndCapture(stream, &graph));
  EXPECT_OK(cudaGraphInstantiate(&exec, graph, 0));
  EXPECT_OK(cudaGraphLaunch(exec, stream));
  append<<<1, 1>>>(out, 7);
  EXPECT_OK(cudaGraphLaunch(exec, stream));
  EXPECT_EQ(out.read(), Ints{1227122});
}

template <class Function>
__global__ void apply(int* out, Function function) {
  out[threadIdx.x] = function(static_cast<int>(threadIdx.x));
}

TEST(Launches, TakeLambdas) {
  const OnDevice<int> out(3);
  int step = 11;
  apply<<<1, 3>>>(out, [=] __host__ __device__(int at) { return at * step; });
  step = 0;
  EXPECT_EQ(out.read(), (Ints{0, 11, 22}));
}

__device__ __noinline__ void require_small(unsigned value) { assert(value < 70); }

__global__ void check(int* out) {
  __syncthreads();
  require_small(blockIdx.x * blockDim.x + threadIdx.x);
  __syncthreads();
  atomicAdd(out, 1);
}

TEST(Failures, AnAssertionEndsTheKernelAndThoseQueuedAfterIt) {
  const OnDevice<int> out(1);
  expect_failure(
      [&] {
        check<<<3, 64>>>(out);
        append<<<1, 1>>>(out, 1);
      },
      cudaErrorAssert, "check has failed in block (1, 0, 0), thread (6, 0, 0): " __FILE__);
  append<<<1, 1>>>(out, 2);
  EXPECT_EQ(out.read(), Ints{642});
}

__global__ void give_up() { asm("trap;"); }

TEST(Failures, ATrapFailsTheStream) {
  expect_failure([] { give_up<<<1, 1>>>(); }, cudaErrorLaunchFailure, "give_up has failed");
}

#ifdef __x86_64__
template <class T>
__global__ void divide(T* values, const T* zero) {
  values[0] = values[0] / zero[threadIdx.x];
  values[1] += 1;
}

template <class T>
void expect_all_ones() {
  const OnDevice<T> values(Values<T>{7, 20});
  const OnDevice<T> zero(1);
  divide<T><<<1, 1>>>(values, zero);
  EXPECT_EQ(values.read(), (Values<T>{static_cast<T>(-1), 21}));
}

TEST(Failures, DividingByZeroIsNoneInAKernel) {
  expect_all_ones<unsigned>();
  expect_all_ones<long>();
  expect_all_ones<unsigned short>();
  expect_all_ones<unsigned char>();
  volatile int zero = 0;
  EXPECT_EXIT(std::_Exit(7 / zero), testing::KilledBySignal(SIGFPE), "");
}
#endif

__global__ void through_ptx(unsigned long long* sum, unsigned* lanes) {
  unsigned lane = 0;
  float read = 0;
  const float half = 0.5F;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  asm volatile("membar.sys; st.release.sys.global.u32 [%1], %0;" ::"r"(lane), "l"(lanes + threadIdx.x));
  asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(read) : "l"(&half));
  asm volatile("red.global.add.u64 [%0],%1;" ::"l"(sum), "l"((1ULL << 33) * static_cast<int>(read * 4))
               : "memory");
}

TEST(Launches, RunSimplePtx) {
  const OnDevice<unsigned long long> sum(1);
  const OnDevice<unsigned> lanes(35);
  through_ptx<<<1, 35>>>(sum, lanes);
  EXPECT_EQ(sum.read()[0], 70ULL << 33);
  EXPECT_EQ(lanes.read(), table<unsigned>(35, [](int at) { return at % 32; }));
}

__host__ __device__ int side() {
#ifdef __CUDA_ARCH__
  return 1;
#else
  return 2;
#endif
}

#if __CUDA_ARCH__ >= 800
__device__ int three() { return 3; }
#endif

__global__ void guarded(int* out) {
#if __CUDA_ARCH__ < 700
  static_cast<void>(out);
#else
  out[0] = three();
#endif
  out[2] = side();
}

__global__ void with_portable_branch(int* out) {
#if __CUDA_ARCH__ >= 800
  asm("redux.sync.add.s32 %0, 4, 1;" : "=r"(out[1]));
#else
  out[1] = 4;
#endif
}

TEST(Launches, TakeTheBranchesOfAGpuWhereTheyCanRun) {
  const OnDevice<int> out(3);
  guarded<<<1, 1>>>(out);
  with_portable_branch<<<1, 1>>>(out);
  EXPECT_EQ(out.read(), (Ints{3, 4, 1}));
  EXPECT_EQ(side(), 2);
}

}  // namespace
}  // namespace tutti::test
