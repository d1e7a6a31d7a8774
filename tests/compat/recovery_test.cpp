#include <csignal>

#include "compat/nccl_support.hpp"

namespace tutti::test {
namespace {

TEST(NcclRecovery, ShrinksPastADeadFirstRankAndGrowsAgain) {
  const ncclUniqueId id = unique_id();
  const Shared<ncclUniqueId> second_id;
  const Shared<std::atomic<bool>> invited;
  const Child victim([&] {
    ncclComm_t comm = nullptr;
    EXPECT_OK(ncclCommInitRank(&comm, 3, id, 0));
    suffer_soon(SIGKILL);
    std::this_thread::sleep_for(1h);
  });
  in_children(3, [&](int index) {
    ncclComm_t larger = nullptr;
    if (index == 2) {
      eventually([&] { return invited->load(); });
      EXPECT_OK(ncclCommGrow(nullptr, 3, &*second_id, 2, &larger, nullptr));
      return expect_nccl_sum(larger, 2, 3);
    }
    ncclComm_t comm = nullptr;
    EXPECT_OK(ncclCommInitRank(&comm, 3, id, index + 1));
    const GpuStream stream;
    const DeviceInts values(5);
    ncclAllReduce(values, values, 5, ncclInt, ncclSum, comm, stream);
    EXPECT_EQ(state_of(comm, ncclSuccess), ncclRemoteError);
    cudaStreamSynchronize(stream);

    ncclComm_t rest = nullptr;
    int excluded = 0;
    EXPECT_OK(ncclCommShrink(comm, &excluded, 1, &rest, nullptr, NCCL_SHRINK_ABORT));
    EXPECT_OK(ncclCommAbort(comm));
    expect_nccl_sum(rest, index, 2);

    if (index == 0) {
      EXPECT_OK(ncclCommGetUniqueId(rest, &*second_id));
      *invited = true;
    }
    EXPECT_OK(ncclCommGrow(rest, 3, index == 0 ? &*second_id : nullptr, -1, &larger, nullptr));
    EXPECT_OK(ncclCommDestroy(rest));
    expect_nccl_sum(larger, index, 3);
  });
}

TEST(NcclRecovery, RevokeCancelsWorkAndKeepsTheHandle) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream& stream) {
    const DeviceInts values(5);
    // Only one rank waits, since the others' revoking may reach it first.
    if (rank == 0)
      EXPECT_OK(ncclRecv(values, 5, ncclInt, 1, comm, stream));
    else
      EXPECT_EQ(state_of(comm, ncclSuccess), ncclRemoteError);
    EXPECT_EQ(ncclCommRevoke(comm, 1), ncclInvalidArgument);
    EXPECT_OK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
    EXPECT_OK(cudaStreamSynchronize(stream));
    EXPECT_OK(state_of(comm));
    EXPECT_EQ(ncclAllReduce(values, values, 5, ncclInt, ncclSum, comm, stream), ncclInvalidUsage);
    EXPECT_EQ(ncclCommFinalize(comm), ncclInvalidUsage);

    ncclComm_t part = nullptr;
    EXPECT_OK(ncclCommSplit(comm, 0, -rank, &part, nullptr));
    expect_nccl_sum(part, kRanks - 1 - rank, kRanks);
    EXPECT_OK(ncclCommDestroy(part));
    if (rank == 1) return;
    int excluded = 1;
    EXPECT_OK(ncclCommShrink(comm, &excluded, 1, &part, nullptr, NCCL_SHRINK_DEFAULT));
    expect_nccl_sum(part, rank / 2, 2);
    EXPECT_OK(ncclCommDestroy(part));
  });
}

TEST(NcclRecovery, RefusesBadArgumentsWithoutHarm) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream&) {
    ncclComm_t child = nullptr;
    for (int excluded : {rank, kRanks, -1})
      EXPECT_EQ(ncclCommShrink(comm, &excluded, 1, &child, nullptr, NCCL_SHRINK_ABORT), ncclInvalidArgument);
    int other = (rank + 1) % kRanks;
    EXPECT_EQ(ncclCommShrink(comm, &other, 0, &child, nullptr, NCCL_SHRINK_DEFAULT), ncclInvalidArgument);
    EXPECT_EQ(ncclCommShrink(comm, &other, 1, &child, nullptr, 2), ncclInvalidArgument);
    EXPECT_EQ(ncclCommGrow(comm, kRanks, nullptr, -1, &child, nullptr), ncclInvalidArgument);
    EXPECT_EQ(ncclCommGrow(comm, kRanks + 1, nullptr, rank, &child, nullptr), ncclInvalidArgument);
    EXPECT_EQ(ncclCommGrow(nullptr, kRanks + 1, nullptr, kRanks, &child, nullptr), ncclInvalidArgument);
    expect_nccl_sum(comm, rank, kRanks);
  });
}

TEST(NcclRecovery, AbortEndsAShrinkThatWaits) {
  std::array<ncclComm_t, 3> comms{};
  EXPECT_OK(ncclCommInitAll(comms.data(), 3, nullptr));
  std::jthread watchdog([&] {
    std::this_thread::sleep_for(200ms);
    EXPECT_OK(ncclCommAbort(comms[0]));
  });
  ncclComm_t child = nullptr;
  int excluded = 2;
  EXPECT_NE(ncclCommShrink(comms[0], &excluded, 1, &child, nullptr, NCCL_SHRINK_DEFAULT), ncclSuccess);
  watchdog.join();
  for (ncclComm_t comm : {child, comms[1], comms[2]}) EXPECT_OK(ncclCommAbort(comm));
}

}  // namespace
}  // namespace tutti::test
