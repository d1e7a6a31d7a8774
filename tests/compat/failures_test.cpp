// Every way of learning that work is done also tells that it has failed.
#include <acl/acl.h>

#include <array>

#include "compat/nccl_support.hpp"

namespace tutti::test {
namespace {

constexpr cudaError_t kFailed = cudaErrorLaunchFailure;

// Two ranks that one thread drives. The second one's stream is the one to ask.
class FailedCall : public testing::Test {
 protected:
  FailedCall() {
    EXPECT_OK(ncclCommInitAll(comms_.data(), 2, nullptr));
    EXPECT_OK(cudaEventCreate(&event_));
  }
  ~FailedCall() override {
    for (ncclComm_t comm : comms_) ncclCommAbort(comm);
    EXPECT_OK(cudaEventDestroy(event_));
    cudaDeviceSynchronize();
  }

  void disagree(cudaStream_t stream) {
    EXPECT_OK(ncclAllReduce(values_, values_, 4, ncclInt, ncclSum, comms_[0], peer_));
    EXPECT_OK(ncclAllReduce(values_ + 4, values_ + 4, 5, ncclInt, ncclSum, comms_[1], stream));
  }
  // Without asking the stream, which is idle afterwards.
  void fail_on(cudaStream_t stream) {
    disagree(stream);
    std::atomic<bool> has_passed{false};
    EXPECT_OK(cudaLaunchHostFunc(
        stream, [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; }, &has_passed));
    EXPECT_TRUE(eventually([&] { return has_passed.load(); }));
    std::this_thread::sleep_for(20ms);
  }

  std::array<ncclComm_t, 2> comms_{};
  const DeviceInts values_{9};
  const GpuStream peer_{cudaStreamNonBlocking};
  const GpuStream stream_;
  const GpuStream other_{cudaStreamNonBlocking};
  cudaEvent_t event_ = nullptr;
};

TEST_F(FailedCall, ShowsInALaterEventUntilAStreamHasReportedIt) {
  fail_on(stream_);
  EXPECT_OK(cudaEventRecord(event_, stream_));
  float milliseconds = 0;
  EXPECT_EQ(cudaEventQuery(event_), kFailed);
  EXPECT_EQ(cudaEventSynchronize(event_), kFailed);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, event_, event_), kFailed);
  EXPECT_EQ(aclrtSynchronizeEvent(event_), ACL_ERROR_INTERNAL_ERROR);
  EXPECT_THAT(aclGetRecentErrMsg(), testing::HasSubstr("count 5"));
  EXPECT_EQ(cudaStreamSynchronize(stream_), kFailed);
  EXPECT_EQ(cudaEventSynchronize(event_), kFailed);
  EXPECT_OK(cudaEventRecord(event_, stream_));
  EXPECT_OK(cudaEventSynchronize(event_));
  EXPECT_OK(cudaStreamSynchronize(stream_));
}

TEST_F(FailedCall, DoesNotShowInAnEarlierEventOrOnAnUnrelatedStream) {
  Gate gate(stream_);
  EXPECT_OK(cudaEventRecord(event_, stream_));
  gate.open_soon();
  fail_on(stream_);
  EXPECT_OK(cudaEventSynchronize(event_));
  EXPECT_OK(cudaStreamSynchronize(other_));
}

TEST_F(FailedCall, PassesToAStreamThatWaitsForIt) {
  Gate gate(stream_);
  disagree(stream_);
  for (const bool is_pending : {true, false}) {
    EXPECT_OK(cudaEventRecord(event_, stream_));
    EXPECT_OK(cudaStreamWaitEvent(other_, event_));
    if (is_pending) gate.open();
    EXPECT_OK(cudaEventRecord(event_, other_));
    EXPECT_EQ(cudaEventSynchronize(event_), kFailed);
  }
  EXPECT_EQ(cudaStreamSynchronize(other_), kFailed);
  // A program that waits for only one of its streams can go on.
  EXPECT_OK(cudaEventRecord(event_, stream_));
  EXPECT_OK(cudaStreamWaitEvent(other_, event_));
  EXPECT_OK(cudaStreamSynchronize(other_));
}

TEST_F(FailedCall, PassesToAnAclStreamThatAwaitsALaterRecord) {
  aclrtEvent event = nullptr;
  EXPECT_OK(aclrtCreateEvent(&event));
  EXPECT_OK(aclrtStreamWaitEvent(other_, event));
  fail_on(stream_);
  EXPECT_OK(aclrtRecordEvent(event, stream_));
  EXPECT_EQ(aclrtSynchronizeStreamWithTimeout(other_, 20'000), ACL_ERROR_INTERNAL_ERROR);
  EXPECT_OK(aclrtDestroyEvent(event));
}

TEST_F(FailedCall, PassesThroughTheDefaultStreamAndIsReportedOnce) {
  fail_on(stream_);
  const GpuStream blocking;
  EXPECT_OK(cudaMemset(values_, 0, 4));
  EXPECT_OK(cudaMemsetAsync(values_, 0, 4, blocking));
  EXPECT_OK(cudaEventRecord(event_, blocking));
  EXPECT_EQ(cudaEventSynchronize(event_), kFailed);
  EXPECT_EQ(cudaStreamSynchronize(stream_), kFailed);
  EXPECT_OK(cudaStreamSynchronize(blocking));
  EXPECT_OK(cudaStreamSynchronize(nullptr));
}

TEST_F(FailedCall, FailsACopyToOrdinaryMemory) {
  int sum = 0;
  fail_on(stream_);
  EXPECT_EQ(cudaMemcpyAsync(&sum, values_ + 4, 4, cudaMemcpyDeviceToHost, stream_), kFailed);
  EXPECT_OK(ncclAllReduce(values_, values_, 1, ncclInt, ncclSum, comms_[1], stream_));
  EXPECT_EQ(cudaMemcpy(&sum, values_, 4, cudaMemcpyDeviceToHost), kFailed);
}

TEST_F(FailedCall, IsToldToACallback) {
  disagree(stream_);
  std::promise<cudaError_t> told;
  const auto tell = [](cudaStream_t, cudaError_t status, void* promise) {
    static_cast<std::promise<cudaError_t>*>(promise)->set_value(status);
  };
  EXPECT_OK(cudaStreamAddCallback(stream_, tell, &told, 0));
  EXPECT_EQ(cudaStreamSynchronize(stream_), kFailed);
  EXPECT_EQ(told.get_future().get(), kFailed);
}

TEST_F(FailedCall, OutlastsItsStream) {
  fail_on(GpuStream(cudaStreamNonBlocking));
  EXPECT_EQ(cudaStreamSynchronize(peer_), kFailed);
  EXPECT_EQ(cudaDeviceSynchronize(), kFailed);
  EXPECT_OK(cudaDeviceSynchronize());
}

TEST_F(FailedCall, InABranchOfAGraphFailsTheLaunchingStream) {
  EXPECT_OK(ncclAllReduce(values_, values_, 4, ncclInt, ncclSum, comms_[0], peer_));
  EXPECT_OK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
  EXPECT_OK(cudaEventRecord(event_, stream_));
  EXPECT_OK(cudaStreamWaitEvent(other_, event_));
  EXPECT_OK(ncclAllReduce(values_ + 4, values_ + 4, 5, ncclInt, ncclSum, comms_[1], other_));
  EXPECT_OK(cudaEventRecord(event_, other_));
  EXPECT_OK(cudaStreamWaitEvent(stream_, event_));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  EXPECT_OK(cudaStreamEndCapture(stream_, &graph));
  EXPECT_OK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
  EXPECT_OK(cudaGraphLaunch(exec, stream_));
  EXPECT_OK(cudaGraphExecDestroy(exec));
  EXPECT_OK(cudaGraphDestroy(graph));
  EXPECT_EQ(cudaStreamSynchronize(stream_), kFailed);
}

TEST_F(FailedCall, IsNotHiddenByAnEarlierAbort) {
  std::array<ncclComm_t, 2> aborted{};
  EXPECT_OK(ncclCommInitAll(aborted.data(), 2, nullptr));
  EXPECT_OK(ncclAllReduce(values_, values_, 1, ncclInt, ncclSum, aborted[0], stream_));
  for (ncclComm_t comm : aborted) EXPECT_OK(ncclCommAbort(comm));
  disagree(stream_);
  EXPECT_EQ(cudaStreamSynchronize(stream_), kFailed);
}

TEST_F(FailedCall, FailsTheDestroyOfARankThatHasNotBeenTold) {
  disagree(stream_);
  EXPECT_EQ(cudaStreamSynchronize(peer_), kFailed);
  EXPECT_OK(ncclCommDestroy(std::exchange(comms_[0], nullptr)));
  EXPECT_EQ(ncclCommDestroy(std::exchange(comms_[1], nullptr)), ncclInvalidUsage);
  EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("count 5"));
}

TEST_F(FailedCall, CanBeAMessageOfAnotherType) {
  EXPECT_OK(ncclSend(values_, 4, ncclFloat, 1, comms_[0], peer_));
  EXPECT_OK(ncclRecv(values_ + 4, 4, ncclInt, 0, comms_[1], stream_));
  EXPECT_EQ(cudaStreamSynchronize(stream_), kFailed);
  EXPECT_EQ(state_of(comms_[1]), ncclInvalidUsage);
}

TEST(Nccl, AnEarlyReceiveOutlastsTheTimeoutWhileNoThreadWaits) {
  const Variable timeout("TUTTI_TIMEOUT", "0.5");
  const Variable patience("TUTTI_CONNECT_TIMEOUT", "60");
  std::array<ncclComm_t, 2> comms{};
  EXPECT_OK(ncclCommInitAll(comms.data(), 2, nullptr));
  const DeviceInts sent(ints_of(0, 5));
  const DeviceInts got(5);
  const DeviceInts copy(5);
  const GpuStream sending(cudaStreamNonBlocking);
  const GpuStream receiving;
  EXPECT_OK(ncclRecv(got, 5, ncclInt, 0, comms[1], receiving));
  EXPECT_OK(cudaMemcpyAsync(copy, got, got.bytes(), cudaMemcpyDefault, nullptr));
  std::this_thread::sleep_for(1s);
  EXPECT_EQ(cudaStreamQuery(receiving), cudaErrorNotReady);
  EXPECT_OK(ncclSend(sent, 5, ncclInt, 1, comms[0], sending));
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(copy.peek(), ints_of(0, 5));
  for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
}

TEST(Runtime, FillsHostMemoryBeforeMemsetReturns) {
  int* pinned = nullptr;
  EXPECT_OK(cudaMallocHost(&pinned, sizeof(int)));
  *pinned = 1;
  Gate gate(nullptr);
  gate.open_soon();
  EXPECT_OK(cudaMemset(pinned, 0, sizeof(int)));
  EXPECT_EQ(*pinned, 0);
  EXPECT_OK(cudaFreeHost(pinned));
}

}  // namespace
}  // namespace tutti::test
