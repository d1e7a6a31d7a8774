// The libnccl.so.2 for real GPUs. Only types come from the stand-in's headers.
#include <nccl_device.h>

#include <bit>
#include <csignal>

#include "support.hpp"

namespace tutti::test {
namespace {

#define EXPECT_NCCL(call) EXPECT_EQ(call, ncclSuccess) << ncclGetLastError(nullptr)

cudaStream_t handle_of(const CudaStream& stream) { return reinterpret_cast<cudaStream_t>(stream.handle()); }

void expect_refused(ncclResult_t found, ncclResult_t wanted, const char* words) {
  EXPECT_EQ(found, wanted);
  EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr(words));
}

// All on one GPU.
void on_nccl_processes(int ranks, const std::function<void(int, ncclComm_t, const CudaStream&)>& body,
                       int casualty = -1) {
  const auto id = std::bit_cast<ncclUniqueId>(create_id());
  std::vector<Child> children;
  children.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    children.emplace_back([&] {
      const CudaStream stream;
      ncclComm_t comm = nullptr;
      EXPECT_NCCL(ncclCommInitRank(&comm, ranks, id, rank));
      body(rank, comm, stream);
      EXPECT_NCCL(casualty < 0 ? ncclCommDestroy(comm) : ncclCommAbort(comm));
    });
  }
  for (int rank = 0; rank < ranks; ++rank)
    if (rank != casualty) children[rank].expect_success();
}

TEST(GpuNccl, ProcessesShareOneDevice) {
  constexpr std::size_t kCount = 1001;
  on_nccl_processes(3, [](int rank, ncclComm_t comm, const CudaStream& stream) {
    const DeviceWords own(stream, words_of(rank, 3 * kCount));
    const DeviceWords block(stream, Words(kCount));
    const DeviceWords all(stream, Words(3 * kCount));
    const DeviceWords got(stream, Words(kCount));
    EXPECT_NCCL(
        ncclReduceScatter(own.data(), block.data(), kCount, ncclUint32, ncclSum, comm, handle_of(stream)));
    EXPECT_NCCL(ncclAllGather(block.data(), all.data(), kCount, ncclUint32, comm, handle_of(stream)));
    EXPECT_NCCL(ncclGroupStart());
    EXPECT_NCCL(ncclRecv(got.data(), kCount, ncclUint32, (rank + 2) % 3, comm, handle_of(stream)));
    EXPECT_NCCL(ncclSend(own.data(), kCount, ncclUint32, (rank + 1) % 3, comm, handle_of(stream)));
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRUE(same(all.read(), sums_of(3, 3 * kCount)));
    EXPECT_TRUE(same(got.read(), words_of((rank + 2) % 3, kCount)));

    // More streams than a rank keeps, and the default one.
    void* memory = nullptr;
    EXPECT_NCCL(ncclMemAlloc(&memory, sizeof(Word)));
    for (int round = 0; round < 20; ++round) {
      const CudaStream other;
      EXPECT_NCCL(ncclBroadcast(own.data() + round, memory, 1, ncclUint32, 1, comm,
                                round % 9 == 0 ? nullptr : handle_of(other)));
      must(cu().synchronize(round % 9 == 0 ? nullptr : other.handle()));
      stream.copy(got.data(), memory, sizeof(Word));
      EXPECT_EQ(got.read()[0], word_of(1, round));
    }
    EXPECT_NCCL(ncclMemFree(memory));
  });
}

TEST(GpuNccl, ARankMayStayOutOfASplitOrAShrink) {
  on_nccl_processes(3, [](int rank, ncclComm_t comm, const CudaStream& stream) {
    std::array<ncclComm_t, 2> parts{};
    EXPECT_NCCL(ncclCommSplit(comm, rank == 2 ? NCCL_SPLIT_NOCOLOR : 7, 0, parts.data(), nullptr));
    int excluded = 2;
    if (rank == excluded) {
      EXPECT_EQ(parts[0], nullptr);
      return;
    }
    EXPECT_NCCL(ncclCommShrink(comm, &excluded, 1, &parts[1], nullptr, NCCL_SHRINK_DEFAULT));
    for (ncclComm_t part : parts) {
      const DeviceWords values(stream, words_of(rank, 1001));
      EXPECT_NCCL(
          ncclAllReduce(values.data(), values.data(), 1001, ncclUint32, ncclSum, part, handle_of(stream)));
      EXPECT_TRUE(same(values.read(), sums_of(2, 1001)));
      EXPECT_NCCL(ncclCommDestroy(part));
    }
  });
}

TEST(GpuNccl, WhatIsNotOfferedIsRefused) {
  on_nccl_processes(1, [](int, ncclComm_t comm, const CudaStream& stream) {
    const DeviceWords values(stream, Words(4));
    Words on_host(4);
    const auto all_reduce = [&](Word* data) {
      return ncclAllReduce(data, data, 4, ncclUint32, ncclSum, comm, handle_of(stream));
    };
    expect_refused(all_reduce(on_host.data()), ncclInvalidArgument, "not memory that GPU 0 can reach");
    expect_refused(ncclSignal(0, 0, 0, 0, comm, handle_of(stream)), ncclInvalidUsage,
                   "only collectives and messages");
    expect_refused(ncclAllReduceWithBias(values.data(), values.data(), 4, ncclUint32, ncclSum, comm,
                                         handle_of(stream), values.data()),
                   ncclInvalidUsage, "bias");
    must(cu().begin_capture(stream.handle(), kRelaxedCapture));
    expect_refused(all_reduce(values.data()), ncclInvalidUsage, "outside the capture");
    CUgraph_st* graph = nullptr;
    must(cu().end_capture(stream.handle(), &graph));
    EXPECT_NCCL(all_reduce(values.data()));
  });
}

TEST(GpuNccl, ThereIsNoDeviceApi) {
  on_nccl_processes(2, [](int, ncclComm_t comm, const CudaStream&) {
    ncclCommProperties_t known = NCCL_COMM_PROPERTIES_INITIALIZER;
    EXPECT_NCCL(ncclCommQueryProperties(comm, &known));
    EXPECT_FALSE(known.deviceApiSupport || known.hostRmaSupport);
    EXPECT_EQ(known.nLsaTeams, 2);
    const ncclDevCommRequirements needs = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    ncclDevComm made;
    expect_refused(ncclDevCommCreate(comm, &needs, &made), ncclInvalidUsage, "real GPUs");
  });
}

TEST(GpuNccl, RecordsTheEventOfACallsConfig) {
  on_nccl_processes(1, [](int, ncclComm_t comm, const CudaStream& stream) {
    const DeviceWords values(stream, Words(4));
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    must(cu().create_event(&config.launchCompletionEvent, 0));
    const auto all_reduce = [&](const ncclCollConfig_t* given) {
      return ncclAllReduceConfig(values.data(), values.data(), 4, ncclUint32, ncclSum, comm,
                                 handle_of(stream), given);
    };
    EXPECT_NCCL(all_reduce(nullptr));
    stream.synchronize();
    const Gate gate(stream);
    EXPECT_NCCL(all_reduce(&config));
    EXPECT_EQ(cu().query_event(config.launchCompletionEvent), Result::not_ready);
    gate.open();
    stream.synchronize();
    EXPECT_EQ(cu().query_event(config.launchCompletionEvent), Result::success);
  });
}

TEST(GpuNccl, ADeathIsAnAsynchronousError) {
  const Shared<std::atomic<int>> queued;
  const auto body = [&](int rank, ncclComm_t comm, const CudaStream& stream) {
    const DeviceWords values(stream, Words(4));
    const auto all_reduce = [&] {
      return ncclAllReduce(values.data(), values.data(), 4, ncclUint32, ncclSum, comm, handle_of(stream));
    };
    EXPECT_NCCL(all_reduce());
    stream.synchronize();
    const auto gate = rank == 1 ? std::make_unique<Gate>(stream) : nullptr;
    EXPECT_NCCL(all_reduce());
    ++*queued;
    if (gate && eventually([&] { return *queued == 2; })) suffer(SIGKILL);
    ncclResult_t state = ncclSuccess;
    ASSERT_TRUE(eventually(
        [&] { return ncclCommGetAsyncError(comm, &state) == ncclSuccess && state != ncclSuccess; }));
    expect_refused(state, ncclRemoteError, "rank 1");
    std::this_thread::sleep_for(100ms);
    EXPECT_EQ(cu().query_stream(stream.handle()), Result::not_ready);
  };
  on_nccl_processes(2, body, 1);
}

TEST(GpuNccl, DestroyReportsAFailureThatNobodyHasAskedFor) {
  const Shared<std::atomic<int>> queued;
  const auto body = [&](int rank, ncclComm_t comm, const CudaStream& stream) {
    ncclComm_t part = nullptr;
    EXPECT_NCCL(ncclCommSplit(comm, 0, 0, &part, nullptr));
    const DeviceWords values(stream, Words(4));
    if (rank == 1) {
      EXPECT_NCCL(ncclRecv(values.data(), 4, ncclUint32, 0, part, handle_of(stream)));
    }
    ++*queued;
    ASSERT_TRUE(eventually([&] { return *queued == 2; }));
    if (rank == 0) {
      EXPECT_NCCL(ncclCommAbort(part));
      return;
    }
    expect_refused(ncclCommDestroy(part), ncclRemoteError, "rank 0");
    stream.synchronize();
  };
  on_nccl_processes(2, body);
}

}  // namespace
}  // namespace tutti::test
