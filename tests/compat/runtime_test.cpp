// The host runtime, through its CUDA and HIP APIs.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <hip/hip_runtime.h>

#include <array>
#include <bit>

#include "compat/support.hpp"

namespace tutti::test {
namespace {

TEST(Runtime, KeepsACurrentDeviceForEachThreadAndVendor) {
  const auto current = [] {
    std::array devices{-1, -1};
    EXPECT_OK(cudaGetDevice(devices.data()));
    EXPECT_OK(hipGetDevice(&devices[1]));
    return devices;
  };
  EXPECT_OK(cudaSetDevice(7));
  EXPECT_OK(hipSetDevice(3));
  EXPECT_EQ(cudaSetDevice(8), cudaErrorInvalidDevice);
  EXPECT_THAT(current(), testing::ElementsAre(7, 3));
  in_parallel(1, [&](int) { EXPECT_THAT(current(), testing::ElementsAre(0, 0)); });
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  EXPECT_STREQ(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidDevice");
  EXPECT_OK(cudaGetLastError());
  EXPECT_OK(hipGetLastError());
  EXPECT_OK(cudaDeviceEnablePeerAccess(1, 0));
  EXPECT_EQ(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_OK(cudaSetDevice(0));
}

TEST(Runtime, FindsMisuseOfMemory) {
  char* memory = nullptr;
  std::array<char, 101> host{};
  EXPECT_OK(hipMalloc(&memory, 100));
  EXPECT_EQ(std::bit_cast<std::uintptr_t>(memory) % 256, 0U);
  EXPECT_EQ(hipMemcpy(memory, host.data(), 101, hipMemcpyHostToDevice), hipErrorInvalidValue);
  EXPECT_EQ(hipMemcpy(host.data(), memory + 60, 41, hipMemcpyDeviceToHost), hipErrorInvalidValue);
  EXPECT_EQ(hipMemset(memory + 104, 0, 1), hipErrorInvalidValue);
  EXPECT_OK(hipMemset(memory, 9, 100));
  EXPECT_OK(hipMemcpy(host.data(), memory + 60, 40, hipMemcpyHostToDevice));
  EXPECT_EQ(std::ranges::count(host, 9), 40);
  EXPECT_EQ(hipFree(memory + 1), hipErrorInvalidValue);
  EXPECT_EQ(hipHostFree(memory), hipErrorInvalidValue);
  EXPECT_OK(hipFree(memory));
  EXPECT_EQ(hipFree(memory), hipErrorInvalidValue);
  EXPECT_EQ(hipMemcpyDtoH(host.data(), memory + 5, 1), hipErrorInvalidValue);
  EXPECT_OK(hipMalloc(&memory, 0));
  EXPECT_OK(hipFree(memory));
  EXPECT_EQ(hipMalloc(&memory, SIZE_MAX), hipErrorOutOfMemory);
  EXPECT_OK(hipHostRegister(host.data(), 50, 0));
  EXPECT_EQ(hipHostRegister(&host[49], 9, 0), hipErrorHostMemoryAlreadyRegistered);
  EXPECT_OK(hipHostUnregister(host.data()));
  EXPECT_EQ(hipHostUnregister(host.data()), hipErrorHostMemoryNotRegistered);
}

TEST(Runtime, DescribesItsMemory) {
  std::array<std::size_t, 3> sizes{};
  EXPECT_OK(cudaMemGetInfo(sizes.data(), &sizes[2]));
  const DeviceInts device(300'001);
  EXPECT_OK(cudaMemGetInfo(&sizes[1], &sizes[2]));
  EXPECT_EQ(sizes[0] - sizes[1], device.bytes());
  const auto type_of = [](const void* pointer) {
    cudaPointerAttributes attributes{};
    EXPECT_OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
  };
  int* managed = nullptr;
  EXPECT_OK(cudaMallocManaged(&managed, 4));
  EXPECT_EQ(type_of(device + 7), cudaMemoryTypeDevice);
  EXPECT_EQ(type_of(managed), cudaMemoryTypeManaged);
  EXPECT_EQ(type_of(&sizes), cudaMemoryTypeUnregistered);
  EXPECT_OK(cudaFree(managed));
}

TEST(Runtime, RunsAStreamInOrderAndReadsOrdinaryMemoryAtOnce) {
  const DeviceInts first(33);
  const DeviceInts second(33);
  const GpuStream stream;
  Gate gate(stream);
  Ints host = ints_of(0, 33);
  EXPECT_OK(cudaMemcpyAsync(first, host.data(), first.bytes(), cudaMemcpyHostToDevice, stream));
  host.assign(33, 0);
  EXPECT_OK(cudaMemcpyAsync(second, first, first.bytes(), cudaMemcpyDeviceToDevice, stream));
  EXPECT_OK(cudaMemsetAsync(first, 0, first.bytes(), stream));
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  EXPECT_EQ(second.peek(), Ints(33, -1));
  gate.open();
  EXPECT_EQ(stream.result(second), ints_of(0, 33));
  EXPECT_EQ(first.peek(), host);
  EXPECT_OK(cudaStreamQuery(stream));
}

TEST(Runtime, OrdersTheDefaultStreamWithBlockingStreamsOnly) {
  const DeviceInts value(1);
  const GpuStream blocking;
  const GpuStream independent(cudaStreamNonBlocking);
  Gate shut(independent);
  Gate gate(blocking);
  EXPECT_OK(cudaMemsetAsync(value, 0, 4, blocking));
  gate.open_soon();
  int host = 5;
  EXPECT_OK(cudaMemcpy(&host, value, 4, cudaMemcpyDeviceToHost));
  EXPECT_EQ(host, 0);

  Gate on_default(nullptr);
  EXPECT_OK(cudaMemsetAsync(value, 1, 4, blocking));
  shut.open();
  EXPECT_EQ(independent.result(value), Ints{0});
  on_default.open();
  EXPECT_EQ(blocking.result(value), Ints{0x01010101});
}

TEST(Runtime, FinishesTheWorkOfADestroyedStream) {
  const DeviceInts value(1);
  cudaStream_t stream = nullptr;
  EXPECT_OK(cudaStreamCreate(&stream));
  Gate gate(stream);
  EXPECT_OK(cudaMemsetAsync(value, 0, 4, stream));
  EXPECT_OK(cudaStreamDestroy(stream));
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorInvalidResourceHandle);
  gate.open_soon();
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(value.peek(), Ints{0});
}

TEST(Runtime, StampsEventsInStreamOrder) {
  const GpuStream stream;
  const GpuStream follower;
  std::array<cudaEvent_t, 2> events{};
  for (cudaEvent_t& event : events) EXPECT_OK(cudaEventCreate(&event));
  float milliseconds = 0;
  EXPECT_OK(cudaStreamWaitEvent(follower, events[0]));
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, events[0], events[1]), cudaErrorInvalidResourceHandle);
  EXPECT_OK(cudaEventRecord(events[0], stream));
  Gate gate(stream);
  EXPECT_OK(cudaEventRecord(events[1], stream));
  EXPECT_OK(cudaStreamWaitEvent(follower, events[1]));
  EXPECT_EQ(cudaStreamQuery(follower), cudaErrorNotReady);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, events[0], events[1]), cudaErrorNotReady);
  gate.open_soon();
  EXPECT_OK(cudaStreamSynchronize(follower));
  EXPECT_OK(cudaEventElapsedTime(&milliseconds, events[0], events[1]));
  EXPECT_GE(milliseconds, 30);
  for (cudaEvent_t event : events) EXPECT_OK(cudaEventDestroy(event));
}

TEST(Runtime, ReplaysAGraphWithBranches) {
  const DeviceInts cells(Ints{1, 2, 3});
  const GpuStream stream;
  const GpuStream side;
  const auto shift = [&](int from, int to, cudaStream_t on) {
    EXPECT_OK(cudaMemcpyAsync(cells + to, cells + from, 4, cudaMemcpyDefault, on));
  };
  cudaEvent_t event = nullptr;
  EXPECT_OK(cudaEventCreate(&event));
  const auto follow = [&](cudaStream_t later, cudaStream_t earlier) {
    EXPECT_OK(cudaEventRecord(event, earlier));
    EXPECT_OK(cudaStreamWaitEvent(later, event));
  };
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  shift(1, 2, stream);
  follow(side, stream);
  shift(0, 1, side);
  follow(stream, side);
  EXPECT_OK(cudaLaunchHostFunc(
      stream, [](void* first) { *static_cast<int*>(first) *= 10; }, cells));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  EXPECT_OK(cudaStreamEndCapture(stream, &graph));
  EXPECT_OK(cudaGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  EXPECT_OK(cudaGraphDestroy(graph));
  EXPECT_EQ(stream.result(cells), (Ints{1, 2, 3}));
  for (int launch = 0; launch < 3; ++launch) EXPECT_OK(cudaGraphLaunch(exec, stream));
  EXPECT_OK(cudaGraphExecDestroy(exec));
  EXPECT_EQ(stream.result(cells), (Ints{1000, 100, 10}));
  EXPECT_OK(cudaEventDestroy(event));
}

TEST(Runtime, RefusesWhatACaptureCannotHold) {
  const GpuStream stream;
  void* memory = nullptr;
  const auto expect_spoiled = [&](cudaError_t due, const std::function<cudaError_t()>& action) {
    cudaGraph_t graph = nullptr;
    EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    EXPECT_EQ(action(), due);
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
    EXPECT_OK(cudaStreamSynchronize(stream));
  };
  expect_spoiled(cudaErrorStreamCaptureUnsupported, [&] { return cudaStreamSynchronize(stream); });
  expect_spoiled(cudaErrorStreamCaptureUnsupported, [&] { return cudaMalloc(&memory, 1); });
  expect_spoiled(cudaErrorStreamCaptureImplicit, [&] { return cudaStreamSynchronize(nullptr); });
  EXPECT_EQ(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal), cudaErrorStreamCaptureUnsupported);
}

// The library's kernels, which are tested against a reference of their own, must round alike.
template <class Narrow>
void expect_sums_like_the_library(tutti_type type) {
  for (unsigned bits = 0; bits < 0x10000; bits += 7) {
    const auto left = Narrow::from_bits(bits);
    auto right = Narrow::from_bits(bits * 31 % 0x1000 + (bits & 0xf000));
    const Narrow sum = static_cast<float>(left) + static_cast<float>(right);
    EXPECT_OK(tutti_reduce_local(&left, &right, 1, type, TUTTI_SUM));
    ASSERT_TRUE(sum.data == right.data ||
                (std::isnan(static_cast<float>(sum)) && std::isnan(static_cast<float>(right))))
        << bits;
  }
}

TEST(Runtime, RoundsNarrowFloatsToNearestEven) {
  EXPECT_EQ(__half_as_ushort(__float2half(65519.0F)), 0x7bff);
  EXPECT_EQ(__half_as_ushort(__float2half(65520.0F)), 0x7c00);
  EXPECT_EQ(__half2float(__ushort_as_half(1)), 0x1p-24F);
  EXPECT_EQ(__bfloat162float(__float2bfloat16(257.0F)), 256.0F);
  expect_sums_like_the_library<__half>(TUTTI_F16);
  expect_sums_like_the_library<__nv_bfloat16>(TUTTI_BF16);
}

}  // namespace
}  // namespace tutti::test
