#include <nccl.h>

#include <array>
#include <csignal>
#include <deque>

#include "compat/nccl_support.hpp"

namespace tutti::test {
namespace {

// All ranks, for one thread to drive.
struct NcclClique {
  NcclClique() {
    EXPECT_OK(ncclCommInitAll(comms.data(), kRanks, nullptr));
    for (int rank = kRanks; rank-- > 0;) {
      EXPECT_OK(cudaSetDevice(rank));
      streams.emplace_front();
      values.emplace_front(ints_of(rank, kCount));
    }
  }
  NcclClique(const NcclClique&) = delete;
  NcclClique& operator=(const NcclClique&) = delete;
  ~NcclClique() {
    for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
  }

  ncclResult_t sum(int rank, std::size_t count = kCount) const {
    return ncclAllReduce(values[rank], values[rank], count, ncclInt, ncclSum, comms[rank], streams[rank]);
  }
  void expect_summed() const {
    for (int rank = 0; rank < kRanks; ++rank)
      EXPECT_EQ(streams[rank].result(values[rank]), sum_of(kRanks, kCount));
  }

  static constexpr std::size_t kCount = 70'001;
  std::array<ncclComm_t, kRanks> comms{};
  std::deque<GpuStream> streams;
  std::deque<DeviceInts> values;
};

TEST(Nccl, RunsEveryCollective) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream& stream) {
    constexpr std::size_t kCount = 1001;
    const DeviceInts in(ints_of(rank, kRanks * kCount));
    const DeviceInts one(kCount);
    const DeviceInts all(kRanks * kCount);
    const Ints gathered = joined(kRanks, [](int peer) { return ints_of(peer, kCount); });

    EXPECT_OK(ncclReduce(in, rank == 1 ? one : static_cast<int*>(nullptr), kCount, ncclInt, ncclMax, 1, comm,
                         stream));
    EXPECT_EQ(stream.result(one), rank == 1 ? ints_of(2, kCount) : Ints(kCount, -1));
    EXPECT_OK(ncclGather(in, all, kCount, ncclInt, 2, comm, stream));
    EXPECT_EQ(stream.result(all), rank == 2 ? gathered : Ints(kRanks * kCount, -1));
    EXPECT_OK(ncclAllReduce(in, one, kCount, ncclInt, ncclMin, comm, stream));
    EXPECT_EQ(stream.result(one), ints_of(0, kCount));
    EXPECT_OK(
        ncclBroadcast(rank == 2 ? in : static_cast<int*>(nullptr), one, kCount, ncclInt, 2, comm, stream));
    EXPECT_EQ(stream.result(one), ints_of(2, kCount));
    EXPECT_OK(ncclScatter(in, one, kCount, ncclInt, 1, comm, stream));
    EXPECT_OK(ncclBcast(one, kCount, ncclInt, 2, comm, stream));
    EXPECT_EQ(stream.result(one), ints_of(1, kCount, 2 * kCount));
    EXPECT_OK(ncclReduceScatter(in, one, kCount, ncclInt, ncclSum, comm, stream));
    EXPECT_EQ(stream.result(one), sum_of(kRanks, kCount, rank * kCount));
    EXPECT_OK(ncclAllGather(in, all, kCount, ncclInt, comm, stream));
    EXPECT_EQ(stream.result(all), gathered);
    EXPECT_OK(ncclAllToAll(in, all, kCount, ncclInt, comm, stream));
    EXPECT_EQ(stream.result(all),
              joined(kRanks, [&](int peer) { return ints_of(peer, kCount, rank * kCount); }));
    EXPECT_OK(ncclAllReduceWithBias(in, one, kCount, ncclInt, ncclMax, comm, stream, in));
    EXPECT_EQ(stream.result(one)[5], ints_of(2, 6)[5] + ints_of(rank, 6)[5]);

    const std::size_t own = rank;
    const std::array<std::size_t, kRanks> sent{own, own, own};
    const std::array<std::size_t, kRanks> from{20, 10, 0};
    const std::array<std::size_t, kRanks> received{0, 1, 2};
    const std::array<std::size_t, kRanks> to{0, 2, 0};
    const DeviceInts uneven(3);
    EXPECT_OK(ncclAllToAllv(in, sent.data(), from.data(), uneven, received.data(), to.data(), ncclInt, comm,
                            stream));
    EXPECT_THAT(stream.result(uneven),
                testing::ElementsAre(ints_of(2, 1, from[own])[0], ints_of(2, 2, from[own])[1],
                                     ints_of(1, 1, from[own])[0]));
    EXPECT_EQ(in.peek(), ints_of(rank, kRanks * kCount));
  });
}

TEST(Nccl, AveragesAndPremultipliesAsSpecified) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream& stream) {
    std::array<std::int8_t, 2> bytes{100, static_cast<std::int8_t>(rank == 0 ? -5 : 0)};
    EXPECT_OK(ncclAllReduce(bytes.data(), bytes.data(), 2, ncclInt8, ncclAvg, comm, stream));

    int scalar = rank + 1;
    const DeviceInts late_scalar(Ints{0});
    const DeviceInts values(Ints{10, 100});
    std::array<ncclRedOp_t, 2> ops{};
    EXPECT_OK(ncclRedOpCreatePreMulSum(ops.data(), &scalar, ncclInt, ncclScalarHostImmediate, comm));
    EXPECT_OK(ncclRedOpCreatePreMulSum(&ops[1], late_scalar, ncclInt, ncclScalarDevice, comm));
    EXPECT_EQ(ncclAllReduce(values, values, 1, ncclFloat, ops[0], comm, stream), ncclInvalidArgument);
    Gate gate(stream);
    scalar = 7 * rank;
    EXPECT_OK(cudaMemcpyAsync(late_scalar, &scalar, sizeof scalar, cudaMemcpyHostToDevice, stream));
    EXPECT_OK(ncclGroupStart());
    for (const int which : {0, 1}) {
      EXPECT_OK(ncclAllReduce(values + which, values + which, 1, ncclInt, ops[which], comm, stream));
      EXPECT_OK(ncclRedOpDestroy(ops[which], comm));
    }
    EXPECT_OK(ncclGroupEnd());
    gate.open();
    EXPECT_EQ(stream.result(values), (Ints{60, 2100}));
    EXPECT_THAT(bytes, testing::ElementsAre(44 / 3, -1));
    EXPECT_EQ(ncclRedOpDestroy(ops[0], comm), ncclInvalidArgument);
  });
}

TEST(Nccl, ExchangesMessagesInAGroupAndWithItself) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream& stream) {
    constexpr std::size_t kCount = 100'003;
    const DeviceInts in(ints_of(rank, kRanks * kCount));
    const DeviceInts out(kRanks * kCount);
    EXPECT_EQ(ncclSend(in, 1, ncclInt, rank, comm, stream), ncclInvalidUsage);
    EXPECT_EQ(ncclRecv(out, 1, ncclInt, -1, comm, stream), ncclInvalidArgument);
    EXPECT_OK(ncclGroupStart());
    for (int peer = 0; peer < kRanks; ++peer) {
      EXPECT_OK(ncclSend(nullptr, 0, ncclInt, peer, comm, stream));
      EXPECT_OK(ncclSend(in + peer * kCount, kCount, ncclInt, peer, comm, stream));
      EXPECT_OK(ncclRecv(nullptr, 0, ncclInt, peer, comm, stream));
      EXPECT_OK(ncclRecv(out + peer * kCount, kCount, ncclInt, peer, comm, stream));
    }
    EXPECT_OK(ncclGroupEnd());
    EXPECT_EQ(stream.result(out),
              joined(kRanks, [&](int peer) { return ints_of(peer, kCount, rank * kCount); }));
  });
}

TEST(Nccl, LetsOneThreadDriveAllRanksWithOrWithoutAGroup) {
  for (const bool grouped : {true, false}) {
    const NcclClique clique;
    EXPECT_OK(clique.sum(1, 0));
    EXPECT_OK(cudaStreamSynchronize(clique.streams[1]));
    EXPECT_OK(grouped ? ncclGroupStart() : ncclSuccess);
    for (int rank = 0; rank < kRanks; ++rank) EXPECT_OK(clique.sum(rank));
    EXPECT_OK(grouped ? ncclGroupEnd() : ncclSuccess);
    for (ncclComm_t comm : clique.comms) EXPECT_OK(ncclCommFinalize(comm));
    EXPECT_EQ(ncclCommFinalize(clique.comms[0]), ncclInvalidArgument);
    clique.expect_summed();
  }
}

TEST(Nccl, DropsAGroupWithABadCall) {
  const NcclClique clique;
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(clique.sum(0));
  EXPECT_EQ(clique.sum(1, NcclClique::kCount + 1), ncclInvalidArgument);
  EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("must hold 280008 bytes"));
  EXPECT_OK(ncclGroupEnd());
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
  for (int rank = 0; rank < kRanks; ++rank) EXPECT_OK(clique.sum(rank));
  clique.expect_summed();
}

TEST(Nccl, MakesAndSplitsCommunicatorsInAGroup) {
  std::array<ncclComm_t, kRanks> comms{};
  std::array<ncclComm_t, kRanks> parts{};
  EXPECT_EQ(ncclCommInitAll(comms.data(), 2, std::array{1, 1}.data()), ncclInvalidUsage);
  EXPECT_EQ(ncclCommInitAll(comms.data(), 2, std::array{1, 8}.data()), ncclInvalidArgument);
  const ncclUniqueId id = unique_id();
  EXPECT_OK(ncclGroupStart());
  for (int rank = 0; rank < kRanks; ++rank) {
    EXPECT_OK(cudaSetDevice(2 * (kRanks - 1 - rank)));
    EXPECT_OK(ncclCommInitRank(&comms[rank], kRanks, id, rank));
  }
  EXPECT_OK(ncclGroupEnd());
  EXPECT_OK(ncclGroupStart());
  for (int rank = 0; rank < kRanks; ++rank)
    EXPECT_OK(ncclCommSplit(comms[rank], rank == 1 ? NCCL_SPLIT_NOCOLOR : 5, -rank, &parts[rank], nullptr));
  EXPECT_OK(ncclGroupEnd());
  for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));

  std::array<int, 3> facts{};
  EXPECT_OK(ncclCommUserRank(parts[0], facts.data()));
  EXPECT_OK(ncclCommCount(parts[0], &facts[1]));
  EXPECT_OK(ncclCommCuDevice(parts[0], &facts[2]));
  EXPECT_THAT(facts, testing::ElementsAre(1, 2, 4));
  EXPECT_EQ(parts[1], nullptr);
  for (ncclComm_t part : parts) EXPECT_OK(ncclCommDestroy(part));
  EXPECT_EQ(ncclCommDestroy(parts[0]), ncclInvalidArgument);
}

TEST(Nccl, JoinsWithoutBlockingAndAbortsMeanwhile) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  std::array<ncclComm_t, 2> comms{};
  config.blocking = 2;
  EXPECT_EQ(ncclCommInitRankConfig(comms.data(), 2, unique_id(), 0, &config), ncclInvalidArgument);
  config.blocking = 0;
  EXPECT_EQ(ncclCommInitRankConfig(comms.data(), 2, unique_id(), 0, &config), ncclInProgress);
  int ranks = 0;
  EXPECT_EQ(ncclCommCount(comms[0], &ranks), ncclInvalidArgument);
  EXPECT_OK(ncclCommAbort(comms[0]));

  // This version had padding there.
  config.version = NCCL_VERSION(2, 17, 1);
  config.splitShare = 77;
  const ncclUniqueId id = unique_id();
  for (const int rank : {0, 1})
    EXPECT_EQ(ncclCommInitRankConfig(&comms[rank], 2, id, rank, &config), ncclInProgress);
  for (ncclComm_t comm : comms) EXPECT_OK(state_of(comm));
  for (ncclComm_t comm : comms) {
    EXPECT_EQ(ncclCommFinalize(comm), ncclInProgress);
    EXPECT_OK(state_of(comm));
    EXPECT_OK(ncclCommDestroy(comm));
  }
}

TEST(Nccl, ReplaysCapturedCalls) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream& stream) {
    const DeviceInts value(Ints{rank});
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    EXPECT_OK(ncclAllReduce(value, value, 1, ncclInt, ncclSum, comm, stream));
    EXPECT_OK(cudaStreamEndCapture(stream, &graph));
    EXPECT_OK(cudaGraphInstantiate(&exec, graph));
    EXPECT_OK(cudaGraphLaunch(exec, stream));
    EXPECT_OK(ncclAllReduce(value, value, 1, ncclInt, ncclProd, comm, stream));
    EXPECT_OK(cudaGraphLaunch(exec, stream));
    EXPECT_EQ(stream.result(value), Ints{81});
    EXPECT_OK(cudaGraphExecDestroy(exec));
    EXPECT_OK(cudaGraphDestroy(graph));
  });
}

TEST(Nccl, LetsOneThreadCaptureAGraphForEachRank) {
  const NcclClique clique;
  for (const GpuStream& stream : clique.streams)
    EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_OK(ncclGroupStart());
  for (int rank = 0; rank < kRanks; ++rank) EXPECT_OK(clique.sum(rank));
  EXPECT_OK(ncclGroupEnd());
  for (const GpuStream& stream : clique.streams) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    EXPECT_OK(cudaStreamEndCapture(stream, &graph));
    EXPECT_OK(cudaGraphInstantiate(&exec, graph));
    EXPECT_OK(cudaGraphLaunch(exec, stream));
  }
  clique.expect_summed();
}

TEST(Nccl, ComparesWholeColors) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream&) {
    ncclComm_t part = nullptr;
    EXPECT_OK(ncclCommSplit(comm, rank == 1 ? INT_MAX - 1 : -2, 0, &part, nullptr));
    expect_nccl_sum(part, rank / 2, rank == 1 ? 1 : 2);
    EXPECT_OK(ncclCommDestroy(part));
  });
}

TEST(Nccl, RecordsTheEventOfACallsConfig) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream& stream) {
    const DeviceInts values(ints_of(rank, 7));
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    EXPECT_OK(cudaEventCreate(&config.launchCompletionEvent));
    const auto reduce = [&](ncclRedOp_t op, const ncclCollConfig_t& given) {
      return ncclAllReduceConfig(values, values, 7, ncclInt, op, comm, stream, &given);
    };
    Gate gate(stream);
    ncclCollConfig_t older = config;
    older.size = offsetof(ncclCollConfig_t, launchCompletionEvent);
    EXPECT_OK(reduce(ncclSum, older));
    EXPECT_OK(cudaEventQuery(config.launchCompletionEvent));
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(reduce(ncclMax, config));
    EXPECT_OK(ncclGroupEnd());
    EXPECT_EQ(cudaEventQuery(config.launchCompletionEvent), cudaErrorNotReady);
    gate.open();
    EXPECT_OK(cudaEventSynchronize(config.launchCompletionEvent));
    EXPECT_OK(cudaEventDestroy(config.launchCompletionEvent));
    EXPECT_EQ(reduce(ncclSum, config), ncclInvalidArgument);
    older.magic = 0;
    EXPECT_EQ(reduce(ncclSum, older), ncclInvalidArgument);
    EXPECT_EQ(stream.result(values), sum_of(kRanks, 7));
  });
}

TEST(Nccl, SumsInRegisteredBuffersAndWindows) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream& stream) {
    for (const std::size_t count : {400'001, 11, 500'001}) {
      const DeviceInts values(ints_of(rank, count));
      void* handle = nullptr;
      void* start = nullptr;
      ncclWindow_t window = nullptr;
      EXPECT_OK(ncclCommRegister(comm, values, values.bytes(), &handle));
      EXPECT_OK(ncclCommWindowRegister(comm, values, values.bytes(), &window, NCCL_WIN_COLL_SYMMETRIC));
      EXPECT_OK(ncclWinGetUserPtr(comm, window, &start));
      EXPECT_EQ(start, values);
      EXPECT_OK(ncclAllReduce(values, values, count, ncclInt, ncclSum, comm, stream));
      EXPECT_EQ(stream.result(values), sum_of(kRanks, count));
      EXPECT_OK(ncclCommDeregister(comm, handle));
      // Ending a window is local, so one rank may leave it out.
      EXPECT_OK(ncclCommWindowDeregister(comm, rank == 1 && count == 11 ? nullptr : window));
    }
  });
}

TEST(Nccl, PutsIntoWindowsAndWaitsForSignals) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream& stream) {
    constexpr std::size_t kCount = 7;
    constexpr std::size_t kBytes = kCount * sizeof(int);
    void* memory = nullptr;
    ncclWindow_t window = nullptr;
    EXPECT_OK(ncclMemAlloc(&memory, kRanks * kBytes));
    EXPECT_OK(ncclCommWindowRegister(comm, memory, kRanks * kBytes, &window, NCCL_WIN_COLL_SYMMETRIC));
    const DeviceInts values(ints_of(rank, kCount));
    std::vector<ncclWaitSignalDesc_t> wanted;
    for (int peer = 0; peer < kRanks; ++peer) {
      EXPECT_OK(ncclPutSignal(values, kCount, ncclInt, peer, window, rank * kBytes, 0, 0, 0, comm, stream));
      EXPECT_OK(ncclSignal(peer, 0, 0, 0, comm, stream));
      wanted.push_back({2, peer, 0, 0});
    }
    EXPECT_OK(ncclWaitSignal(kRanks, wanted.data(), comm, stream));
    EXPECT_OK(cudaStreamSynchronize(stream));
    EXPECT_EQ(Ints(static_cast<int*>(memory), static_cast<int*>(memory) + kRanks * kCount),
              joined(kRanks, [](int peer) { return ints_of(peer, kCount); }));

    EXPECT_EQ(ncclPutSignal(values, kCount, ncclInt, 0, window, 2 * kBytes + 1, 0, 0, 0, comm, stream),
              ncclInvalidArgument);
    EXPECT_EQ(ncclSignal(0, 0, 1, 0, comm, stream), ncclInvalidArgument);
    ncclWindow_t unreachable = nullptr;
    EXPECT_OK(ncclCommWindowRegister(comm, values, kBytes, &unreachable, 0));
    EXPECT_EQ(ncclPutSignal(values, 1, ncclInt, 0, unreachable, 0, 0, 0, 0, comm, stream), ncclInvalidUsage);
    EXPECT_OK(ncclMemFree(memory));
  });
}

TEST(Nccl, ReportsAMismatchThroughTheStreamAndTheAsyncError) {
  NcclClique clique;
  for (int rank = 0; rank < kRanks; ++rank) EXPECT_OK(clique.sum(rank, rank == 2 ? 5 : 7));
  for (int rank = 0; rank < kRanks; ++rank) {
    EXPECT_EQ(cudaStreamSynchronize(clique.streams[rank]), cudaErrorLaunchFailure);
    EXPECT_EQ(state_of(clique.comms[rank]), ncclInvalidUsage);
    EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("rank 2"));
  }
  for (ncclComm_t& comm : clique.comms) EXPECT_OK(ncclCommAbort(std::exchange(comm, nullptr)));
}

TEST(Nccl, AbortsFromAnotherThreadAndFreesTheStream) {
  NcclClique clique;
  EXPECT_OK(clique.sum(0));
  const std::jthread watchdog([comm = std::exchange(clique.comms[0], nullptr)] {
    std::this_thread::sleep_for(30ms);
    EXPECT_OK(ncclCommAbort(comm));
  });
  EXPECT_OK(cudaStreamSynchronize(clique.streams[0]));
  EXPECT_EQ(state_of(clique.comms[1], ncclSuccess), ncclRemoteError);
}

TEST(Nccl, ReportsADeadPeer) {
  const ncclUniqueId id = unique_id();
  ncclComm_t comm = nullptr;
  const Child peer([&] {
    EXPECT_OK(ncclCommInitRank(&comm, 2, id, 1));
    static_cast<void>(raise(SIGKILL));
  });
  EXPECT_OK(ncclCommInitRank(&comm, 2, id, 0));
  int value = 0;
  EXPECT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, comm, nullptr));
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
  EXPECT_EQ(state_of(comm), ncclRemoteError);
  EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("rank 1"));
  EXPECT_OK(ncclCommAbort(comm));
}

TEST(Nccl, RefusesWhatItLacks) {
  const NcclClique clique;
  EXPECT_EQ(ncclCommSuspend(clique.comms[0], NCCL_SUSPEND_MEM), ncclInvalidUsage);
  EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("ncclCommSuspend: Tutti does not offer this"));
}

TEST(NcclGroups, InnerOnesThatPassDataOnRunInOrder) {
  constexpr int kCube = 4;
  constexpr std::size_t kCount = 1001;
  std::array<ncclComm_t, kCube> comms{};
  EXPECT_OK(ncclCommInitAll(comms.data(), kCube, nullptr));
  std::deque<DeviceInts> gathered;
  EXPECT_OK(ncclGroupStart());
  for (int rank = 0; rank < kCube; ++rank) {
    int* const all = gathered.emplace_back(
        joined(kCube, [&](int block) { return block == rank ? ints_of(rank, kCount) : Ints(kCount); }));
    for (int width = 1; width < kCube; width *= 2) {
      const int own = rank & -width;
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(ncclSend(all + own * kCount, width * kCount, ncclInt, rank ^ width, comms[rank], nullptr));
      EXPECT_OK(ncclRecv(all + (own ^ width) * kCount, width * kCount, ncclInt, rank ^ width, comms[rank],
                         nullptr));
      EXPECT_OK(ncclGroupEnd());
    }
  }
  EXPECT_OK(ncclGroupEnd());
  for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
  for (const DeviceInts& all : gathered)
    EXPECT_EQ(all.peek(), joined(kCube, [](int rank) { return ints_of(rank, kCount); }));
}

}  // namespace
}  // namespace tutti::test
