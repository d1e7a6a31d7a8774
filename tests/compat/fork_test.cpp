// A forked child starts afresh, and leaves its parent's work alone.
#include "compat/nccl_support.hpp"

namespace tutti::test {
namespace {

class Forked : public testing::Test {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "the sanitizers' own locks do not survive a fork beside other threads";
  }
};

TEST_F(Forked, ChildHasNoOpenGroupAndMakesItsOwnStreamsAndCommunicators) {
  ncclComm_t comm = nullptr;
  EXPECT_OK(ncclCommInitAll(&comm, 1, nullptr));
  const DeviceInts in(ints_of(0, 300'001));
  const DeviceInts out(300'001);
  const GpuStream stream;
  Gate gate(nullptr);
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclAllReduce(in, out, 300'001, ncclInt, ncclSum, comm, stream));
  Child([&] {
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
    EXPECT_EQ(ncclAllReduce(in, out, 1, ncclInt, ncclSum, comm, nullptr), ncclInvalidArgument);
    EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("parent of this forked process"));
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorInvalidResourceHandle);
    EXPECT_EQ(cudaMemset(in, 0, in.bytes()), cudaErrorInvalidValue);
    EXPECT_OK(ncclCommAbort(comm));
    EXPECT_OK(cudaStreamDestroy(stream));
    EXPECT_OK(cudaFree(in));
    ncclComm_t own = nullptr;
    EXPECT_OK(ncclCommInitAll(&own, 1, nullptr));
    expect_nccl_sum(own, 0, 1);
    EXPECT_OK(cudaDeviceSynchronize());
    EXPECT_OK(ncclCommDestroy(own));
  }).expect_success();
  EXPECT_OK(ncclGroupEnd());
  gate.open();
  EXPECT_EQ(stream.result(out), ints_of(0, 300'001));
  EXPECT_OK(ncclCommDestroy(comm));
}

TEST_F(Forked, ChildDoesNotWaitForACommunicatorThatItsParentIsJoining) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comm = nullptr;
  EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, unique_id(), 0, &config), ncclInProgress);
  Child([&] {
    alarm(20);
    EXPECT_OK(ncclCommDestroy(comm));
  }).expect_success();
  EXPECT_OK(ncclCommAbort(comm));
}

TEST_F(Forked, ChildInheritsNoLockFromABusyThread) {
  const auto use_runtime = [] {
    const DeviceInts values(3);
    cudaEvent_t event = nullptr;
    EXPECT_OK(cudaEventCreate(&event));
    EXPECT_OK(cudaEventRecord(event));
    EXPECT_OK(cudaEventDestroy(event));
    EXPECT_NE(cudaEventQuery(event), cudaSuccess);
  };
  use_runtime();
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) use_runtime();
  });
  for (int left = 100; left > 0 && !HasFailure(); --left)
    Child([&] {
      alarm(20);
      use_runtime();
    }).expect_success();
}

}  // namespace
}  // namespace tutti::test
