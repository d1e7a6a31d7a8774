// Barriers, warps, atomics and polling. It is compiled for warps of 32 and of 64.
#ifdef __HIPCC__
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>
#else
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#endif

#include "kernel/support.hpp"

namespace tutti::test {
namespace {

namespace groups = cooperative_groups;
using Mask = decltype(__activemask());
constexpr Mask kAll = ~Mask{0};

// Threads leave both before and after the first one waits.
__global__ void count_at_barriers(int* out) {
  const unsigned own = threadIdx.y * blockDim.x + threadIdx.x;
  if (own < 3 || own % 5 == 0) return;
  const int odd = __syncthreads_count(static_cast<int>(own % 2));
  if (own > 50) return;
  out[own] = odd * 100 + __syncthreads_and(own > 2) * 10 + __syncthreads_or(own > 50);
}

TEST(Barriers, CountThreadsThatHaveLeftAsArrived) {
  const OnDevice<int> out(77);
  count_at_barriers<<<2, dim3(11, 7)>>>(out);
  EXPECT_EQ(out.read(), table<int>(77, [](int at) { return at < 3 || at % 5 == 0 || at > 50 ? 0 : 2910; }));
}

__global__ void shuffle(double* out) {
  const double own = threadIdx.x + 0.25;
  out += threadIdx.x * 4;
  out[0] = __shfl_sync(kAll, own, 19, 8);
  out[1] = __shfl_up_sync(kAll, own, 3, 16);
  out[2] = __shfl_down_sync(kAll, own, 5);
  out[3] = __shfl_xor_sync(kAll, own, 9, 8);
}

TEST(Warps, ShuffleWithinSegments) {
  const OnDevice<double> out(4 * 128);
  shuffle<<<1, 128>>>(out);
  EXPECT_EQ(out.read(), table<double>(4 * 128, [](int at) {
              const int own = at / 4;
              const int sources[] = {own / 8 * 8 + 3, own % 16 < 3 ? own : own - 3,
                                     own % warpSize + 5 >= warpSize ? own : own + 5,
                                     own % 16 < 8 ? own : own ^ 9};
              return sources[at % 4] + 0.25;
            }));
}

__global__ void vote_in_branches(Mask* out) {
  const unsigned lane = threadIdx.x % warpSize;
  const Mask thirds = __ballot_sync(kAll, lane % 3 == 0);
  out += threadIdx.x * 3;
  out[0] = lane % 3 == 0 ? __reduce_add_sync(thirds, lane) : __all_sync(~thirds, lane > 0);
  out[1] = __match_any_sync(kAll, lane / 4);
  if (lane < 5) out[2] = __activemask();
  __syncthreads();
}

TEST(Warps, VoteAmongTheLanesOfAMask) {
  // The last warp is not full.
  constexpr int kThreads = warpSize + 12;
  const OnDevice<Mask> out(3 * kThreads);
  vote_in_branches<<<1, kThreads>>>(out);
  EXPECT_EQ(
      out.read(), table<Mask>(3 * kThreads, [](int at) {
        const int lane = at / 3 % warpSize;
        const Mask sum = at / 3 >= warpSize ? 18 : warpSize == 32 ? 165 : 693;
        const Mask answers[] = {lane % 3 == 0 ? sum : 1, Mask{15} << (lane / 4 * 4), lane < 5 ? 31U : 0U};
        return answers[at % 3];
      }));
}

__global__ void without_masks(int* out) {
  int value = static_cast<int>(threadIdx.x);
  if (threadIdx.x % 2 == 1) value = __shfl_xor(value, 2);
  out[threadIdx.x] = __shfl_down(value, 1);
}

TEST(Warps, JoinAgainAfterABranch) {
  const OnDevice<int> out(8);
  without_masks<<<1, 8>>>(out);
  EXPECT_EQ(out.read(), (Ints{3, 2, 1, 4, 7, 6, 5, 0}));
}

__global__ void wait_apart() {
  if (threadIdx.x < 4) __syncwarp(0xff);
  __syncthreads();
}

TEST(Warps, ThatCannotMeetAreReported) {
  expect_failure([] { wait_apart<<<1, 9>>>(); }, GPU(ErrorLaunchFailure),
                 "in warp 0, lane 0 waits with the mask 0xff, but lanes 0xf0 wait at a barrier");
}

__device__ void scan_in_step(volatile int* values, unsigned lane) {
  for (unsigned distance = 1; distance < 32; distance *= 2)
    if (lane >= distance) values[lane] += values[lane - distance];
}

__global__ void through_volatile(int* out) {
  __shared__ int values[32];
  values[threadIdx.x] = static_cast<int>(threadIdx.x);
  __syncthreads();
  scan_in_step(values, threadIdx.x);
  volatile int* again = values;
  if (threadIdx.x == 30) again[0] = 1000;
  out[threadIdx.x] = again[threadIdx.x] + again[0];
}

TEST(Warps, MoveTogetherThroughVolatileMemory) {
  const OnDevice<int> out(32);
  through_volatile<<<1, 32>>>(out);
  EXPECT_EQ(out.read(), table<int>(32, [](int at) { return at == 0 ? 2000 : at * (at + 1) / 2 + 1000; }));
}

__global__ void update_all(unsigned* words, double* real, __half* narrow) {
  const unsigned own = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&words[0], own);
  atomicMax(&words[1], own * 7 % 1000);
  atomicInc(&words[2], 6);
  atomicDec(&words[3], 6);
  atomicOr(&words[4], 1U << (own % 9));
  atomicAdd(real, 0.5);
  if (own % 100 == 0) atomicAdd(narrow, __float2half(0.25F));
}

TEST(Atomics, HoldWhileStreamsRunAtOnce) {
  const OnDevice<unsigned> words(5);
  const OnDevice<double> real(1);
  const OnDevice<__half> narrow(1);
  for (int count = 0; count < 3; ++count) {
    GPU(Stream_t) stream = nullptr;
    EXPECT_OK(GPU(StreamCreate)(&stream));
    update_all<<<300, 100, 0, stream>>>(words, real, narrow);
  }
  EXPECT_EQ(words.read(), (Values<unsigned>{3 * 15000 * 29999, 999, 90000 % 7, 7 - 90000 % 7, 511}));
  EXPECT_EQ(real.read()[0], 45000);
  EXPECT_EQ(__half2float(narrow.read()[0]), 225);
}

struct Turn {
  volatile unsigned next;
};

// The last thread of the last block goes first.
__global__ void take_turns(Turn* turn, int* lock, int* order) {
  const unsigned own = gridDim.x * blockDim.x - 1 - (blockIdx.x * blockDim.x + threadIdx.x);
  while (turn->next != own) {
  }
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  turn->next = own + 1;
  __threadfence();
  *order = *order * 10 + static_cast<int>(own) + 1;
  atomicExch(lock, 0);
}

TEST(Polling, LetsLaterThreadsAndBlocksRun) {
  const OnDevice<Turn> turn(1);
  const OnDevice<int> lock(1);
  const OnDevice<int> order(1);
  take_turns<<<3, 3>>>(turn, lock, order);
  EXPECT_EQ(order.read(), Ints{123456789});
}

__device__ int peek(const int* flag) { return *static_cast<const volatile int*>(flag); }

// Each waits for the next block.
__global__ void poll_in_other_loops(int* flags) {
  const int* const next = flags + blockIdx.x + 1;
  int seen = 0;
  if (blockIdx.x == 0) {
    do {
      seen = *static_cast<const volatile int*>(next);
    } while (seen == 0);
  }
  for (; blockIdx.x == 1 && seen == 0;) seen = *static_cast<const volatile int*>(next);
  while (blockIdx.x == 2 && seen == 0) seen = peek(next);
  flags[blockIdx.x] = seen + 1;
}

TEST(Polling, TakesEveryFormOfLoop) {
  const OnDevice<int> flags(4);
  poll_in_other_loops<<<4, 1>>>(flags);
  EXPECT_EQ(flags.read(), (Ints{4, 3, 2, 1}));
}

__global__ void sum_over_grid(int* sums, int* out) {
  const groups::grid_group grid = groups::this_grid();
  const auto tile = groups::tiled_partition<8>(groups::this_thread_block());
  const int own = static_cast<int>(grid.thread_rank());
  const int sum = groups::reduce(tile, own, groups::plus<int>());
  if (tile.thread_rank() == 0) atomicAdd(sums, sum);
  grid.sync();
  out[own] = *sums + groups::exclusive_scan(tile, 1) + tile.shfl_down(own, 2) * 100'000;
}

TEST(Groups, SpanTilesAndTheGrid) {
  const OnDevice<int> sums(1);
  const OnDevice<int> out(5 * 40);
  int* pointers[] = {sums, out};
  void* arguments[] = {static_cast<void*>(&pointers[0]), static_cast<void*>(&pointers[1])};
  EXPECT_OK(GPU(LaunchCooperativeKernel)(sum_over_grid, 5, 40, arguments));
  EXPECT_EQ(out.read(),
            table<int>(200, [](int at) { return 19900 + at % 8 + (at % 8 < 6 ? at + 2 : at) * 100'000; }));
  expect_failure([&] { sum_over_grid<<<5, 40>>>(sums, out); }, GPU(ErrorLaunchFailure),
                 "needs a cooperative launch");
}

#ifdef __HIPCC__
template <int kFirst, int kStep>
__global__ void count_up(int* out) {
  HIP_DYNAMIC_SHARED(int, values)
  values[hipThreadIdx_x] = kFirst + kStep * static_cast<int>(hipThreadIdx_x);
  __syncthreads();
  out[hipThreadIdx_x] = values[hipBlockDim_x - 1 - hipThreadIdx_x];
}

TEST(Launches, TakeTheMacro) {
  const OnDevice<int> out(3);
  hipLaunchKernelGGL(HIP_KERNEL_NAME(count_up<5, 2>), 1, 3, 12, nullptr, out);
  EXPECT_EQ(out.read(), (Ints{9, 7, 5}));
}
#endif

}  // namespace
}  // namespace tutti::test
