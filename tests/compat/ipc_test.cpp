#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <csignal>

#include "compat/support.hpp"

namespace tutti::test {
namespace {

constexpr unsigned kLazy = cudaIpcMemLazyEnablePeerAccess;
constexpr unsigned kInterprocess = cudaEventInterprocess | cudaEventDisableTiming;

// Two processes that take turns, and pass handles as bytes.
struct Turns {
  void await(int wanted) const {
    ASSERT_TRUE(eventually([&] { return turn == wanted; }));
  }
  void pass_and_await(int next) {
    turn = next;
    await(next + 1);
  }

  std::atomic<int> turn;
  std::array<cudaIpcMemHandle_t, 3> memory;
  cudaIpcEventHandle_t event;
};

int* open_ints(const cudaIpcMemHandle_t& handle) {
  void* memory = nullptr;
  EXPECT_OK(cudaIpcOpenMemHandle(&memory, handle, kLazy));
  return static_cast<int*>(memory);
}

TEST(Ipc, ProcessesShareBlocksOfAnySize) {
  constexpr std::array<std::size_t, 3> kCounts{1, 1025, 300'001};
  const Shared<Turns> turns;
  Child exporter([&] {
    // Nobody may trace this process or look at its descriptors.
    prctl(PR_SET_DUMPABLE, 0);
    const std::array<DeviceInts, 3> blocks{DeviceInts(kCounts[0]), DeviceInts(kCounts[1]),
                                           DeviceInts(kCounts[2])};
    const DeviceInts neighbour(ints_of(7, 3));
    for (int index = 0; index < 3; ++index) {
      // This copy is still queued when the block is exported.
      const GpuStream stream;
      Gate gate(stream);
      const Ints values = ints_of(index, kCounts[index]);
      EXPECT_OK(cudaMemcpyAsync(blocks[index], values.data(), blocks[index].bytes(), cudaMemcpyHostToDevice,
                                stream));
      gate.open_soon();
      EXPECT_OK(cudaIpcGetMemHandle(&turns->memory[index], blocks[index]));
      EXPECT_OK(cudaStreamSynchronize(stream));
    }
    turns->pass_and_await(1);
    for (int index = 0; index < 3; ++index)
      EXPECT_EQ(blocks[index].peek(), ints_of(index + 3, kCounts[index]));
    EXPECT_EQ(neighbour.peek(), ints_of(7, 3));
  });
  turns->await(1);
  for (int index = 0; index < 3; ++index) {
    int* const memory = open_ints(turns->memory[index]);
    ASSERT_NE(memory, nullptr);
    const std::size_t count = kCounts[index];
    EXPECT_EQ(open_ints(turns->memory[index]), memory);
    EXPECT_OK(cudaIpcCloseMemHandle(memory));
    EXPECT_EQ(Ints(memory, memory + count), ints_of(index, count));
    EXPECT_OK(
        cudaMemcpy(memory, ints_of(index + 3, count).data(), count * sizeof(int), cudaMemcpyHostToDevice));
    EXPECT_EQ(cudaMemset(memory, 0, count * sizeof(int) + 1), cudaErrorInvalidValue);
    EXPECT_EQ(cudaFree(memory), cudaErrorInvalidValue);
    EXPECT_OK(cudaIpcCloseMemHandle(memory));
    EXPECT_EQ(cudaIpcCloseMemHandle(memory), cudaErrorInvalidValue);
  }
  turns->turn = 2;
  exporter.expect_success();
}

TEST(Ipc, StaleAndMadeUpHandlesAreRefused) {
  const Shared<Turns> turns;
  void* memory = nullptr;
  Child exporter([&] {
    const DeviceInts kept(ints_of(1, 5));
    EXPECT_OK(cudaIpcGetMemHandle(&turns->memory[1], kept));
    EXPECT_EQ(cudaIpcOpenMemHandle(&memory, turns->memory[1], kLazy), cudaErrorIllegalState);
    EXPECT_OK(cudaIpcGetMemHandle(turns->memory.data(), DeviceInts(5)));
    EXPECT_EQ(cudaIpcGetMemHandle(&turns->memory[2], Ints(3).data()), cudaErrorInvalidValue);
    turns->pass_and_await(1);
    suffer(SIGKILL);
  });
  turns->await(1);
  EXPECT_EQ(cudaIpcOpenMemHandle(&memory, turns->memory[0], kLazy), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaIpcOpenMemHandle(&memory, {}, kLazy), cudaErrorInvalidResourceHandle);
  for (const int byte : {0, 20, 24, 39, 63}) {
    cudaIpcMemHandle_t damaged = turns->memory[1];
    damaged.reserved[byte] ^= 1;
    EXPECT_EQ(cudaIpcOpenMemHandle(&memory, damaged, kLazy), cudaErrorInvalidResourceHandle) << byte;
  }
  int* const kept = open_ints(turns->memory[1]);
  turns->turn = 2;
  // What is open outlasts its exporter.
  Child late([&] {
    EXPECT_TRUE(eventually([&] {
      return cudaIpcOpenMemHandle(&memory, turns->memory[1], kLazy) != cudaSuccess ||
             cudaIpcCloseMemHandle(memory) != cudaSuccess;
    }));
    EXPECT_EQ(memory, nullptr);
  });
  late.expect_success();
  EXPECT_EQ(Ints(kept, kept + 5), ints_of(1, 5));
  EXPECT_OK(cudaIpcCloseMemHandle(kept));
}

TEST(Ipc, AnotherUserCannotOpenAHandle) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  const DeviceInts secret(ints_of(1, 5));
  cudaIpcMemHandle_t handle;
  EXPECT_OK(cudaIpcGetMemHandle(&handle, secret));
  in_children(2, [&](int is_stranger) {
    if (is_stranger != 0 && setuid(65534) != 0) return;
    void* memory = nullptr;
    EXPECT_EQ(cudaIpcOpenMemHandle(&memory, handle, kLazy),
              is_stranger != 0 ? cudaErrorNotSupported : cudaSuccess);
  });
}

TEST(Ipc, AnEventOrdersTheStreamsOfTwoProcesses) {
  const Shared<Turns> turns;
  Child exporter([&] {
    const DeviceInts shared(7);
    const DeviceInts values(ints_of(2, 7));
    const GpuStream stream;
    cudaEvent_t event = nullptr;
    EXPECT_OK(cudaEventCreate(&event));
    EXPECT_EQ(cudaIpcGetEventHandle(&turns->event, event), cudaErrorInvalidValue);
    EXPECT_OK(cudaEventCreateWithFlags(&event, kInterprocess));
    EXPECT_OK(cudaIpcGetMemHandle(turns->memory.data(), shared));
    Gate gate(stream);
    EXPECT_OK(cudaMemcpyAsync(shared, values, values.bytes(), cudaMemcpyDeviceToDevice, stream));
    EXPECT_OK(cudaEventRecord(event, stream));
    EXPECT_OK(cudaIpcGetEventHandle(&turns->event, event));
    turns->pass_and_await(1);
    gate.open_soon();

    // The importer may record it too.
    turns->await(3);
    EXPECT_OK(cudaEventSynchronize(event));
    EXPECT_EQ(shared.peek(), Ints(7, 0));

    const Gate never_opened(stream);
    EXPECT_OK(cudaEventRecord(event, stream));
    turns->pass_and_await(testing::Test::HasFailure() ? -1 : 4);
    suffer(SIGKILL);
  });
  turns->await(1);
  cudaEvent_t event = nullptr;
  const GpuStream stream;
  const DeviceInts copy(7);
  int* const shared = open_ints(turns->memory[0]);
  EXPECT_EQ(cudaIpcOpenEventHandle(&event, std::bit_cast<cudaIpcEventHandle_t>(turns->memory[0])),
            cudaErrorInvalidResourceHandle);
  EXPECT_OK(cudaIpcOpenEventHandle(&event, turns->event));
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_OK(cudaStreamWaitEvent(stream, event));
  EXPECT_OK(cudaMemcpyAsync(copy, shared, copy.bytes(), cudaMemcpyDeviceToDevice, stream));
  turns->turn = 2;
  EXPECT_EQ(stream.result(copy), ints_of(2, 7));
  EXPECT_OK(cudaEventQuery(event));

  Gate gate(stream);
  EXPECT_OK(cudaMemsetAsync(shared, 0, copy.bytes(), stream));
  EXPECT_OK(cudaEventRecord(event, stream));
  gate.open_soon();
  turns->pass_and_await(3);

  EXPECT_OK(cudaStreamWaitEvent(stream, event));
  turns->turn = 5;
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaEventSynchronize(event), cudaErrorLaunchFailure);
  EXPECT_OK(cudaEventDestroy(event));
}

}  // namespace
}  // namespace tutti::test
