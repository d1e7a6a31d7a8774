// What users report against NCCL, with processes for ranks and on each transport.
#include <csignal>
#include <filesystem>

#include "compat/nccl_support.hpp"
#include "support/elements.hpp"

namespace tutti::test {
namespace {

class NcclPitfalls : public testing::TestWithParam<const char*> {
 protected:
  // Only the first `checked` ranks need to end well.
  static void on_processes(const NcclBody& body, int checked = kRanks) {
    const ncclUniqueId id = unique_id();
    std::vector<Child> children;
    children.reserve(kRanks);
    for (int rank = 0; rank < kRanks; ++rank)
      children.emplace_back([&] {
        ncclComm_t comm = nullptr;
        // All on one device.
        ASSERT_EQ(ncclCommInitRank(&comm, kRanks, id, rank), ncclSuccess);
        body(rank, comm, GpuStream());
      });
    for (int rank = 0; rank < checked; ++rank) children[rank].expect_success();
  }

  static void expect_failure(ncclComm_t comm, const GpuStream& stream, ncclResult_t result,
                             const std::vector<std::string>& words) {
    cudaStreamSynchronize(stream);
    EXPECT_EQ(state_of(comm, ncclSuccess), result);
    for (const std::string& word : words) EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr(word));
  }

  Variable transport_{"TUTTI_TRANSPORT", GetParam()};
};

TEST_P(NcclPitfalls, DifferentCountsAreNamedOnEveryRank) {
  on_processes([](int rank, ncclComm_t comm, const GpuStream& stream) {
    const DeviceInts values(6);
    ncclAllReduce(values, values, rank == 1 ? 6 : 5, ncclInt, ncclSum, comm, stream);
    expect_failure(comm, stream, ncclInvalidUsage, {"count 5", "rank 1 called all_reduce(count 6"});
  });
}

TEST_P(NcclPitfalls, AReceiveOfAnotherSizeGivesBothSizes) {
  for (const int count : {4, 6})
    on_processes([&](int rank, ncclComm_t comm, const GpuStream& stream) {
      const DeviceInts values(6);
      if (rank == 0) ncclSend(values, 5, ncclInt, 1, comm, stream);
      if (rank == 1) ncclRecv(values, count, ncclInt, 0, comm, stream);
      expect_failure(comm, stream, ncclInvalidUsage, {"send(count 5", "recv(count " + std::to_string(count)});
    });
}

TEST_P(NcclPitfalls, ATimeoutNamesTheStuckRankAndItsLastCall) {
  const Variable timeout("TUTTI_TIMEOUT", "0.5");
  const Variable patience("TUTTI_CONNECT_TIMEOUT", "60");
  on_processes(
      [](int rank, ncclComm_t comm, const GpuStream& stream) {
        expect_nccl_sum(comm, rank, kRanks);
        if (rank == 2) std::this_thread::sleep_for(1h);
        const DeviceInts values(3);
        ncclAllGather(values + rank, values, 1, ncclInt, comm, stream);
        expect_failure(comm, stream, ncclTimeout,
                       {"rank 2 (pid", "has not entered all_gather", "last call was all_reduce"});
      },
      2);
}

TEST_P(NcclPitfalls, ADeathShowsWithNoCallAndAbortReturns) {
  on_processes(
      [](int rank, ncclComm_t comm, const GpuStream& stream) {
        expect_nccl_sum(comm, rank, kRanks);
        if (rank > 0) suffer_soon(rank == 1 ? SIGSTOP : SIGKILL);
        if (rank > 0) std::this_thread::sleep_for(1h);
        expect_failure(comm, stream, ncclRemoteError, {"rank 2 (pid", "was killed"});
        std::jthread([&] { EXPECT_OK(ncclCommAbort(comm)); }).join();
      },
      1);
}

TEST_P(NcclPitfalls, StartUpSaysWhoNeverCame) {
  const Variable timeout("TUTTI_CONNECT_TIMEOUT", "0.5");
  ncclComm_t comm = nullptr;
  EXPECT_NE(ncclCommInitRank(&comm, 2, unique_id(), 0), ncclSuccess);
  EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("rank 1 of 2 did not join"));
  EXPECT_OK(ncclCommAbort(comm));
}

TEST_P(NcclPitfalls, AnInterfaceThatDoesNotExistListsThoseThatDo) {
  const Variable own("TUTTI_SOCKET_IFNAME", "=nowhere");
  ncclUniqueId id;
  EXPECT_EQ(ncclGetUniqueId(&id), ncclInvalidArgument);
  EXPECT_THAT(ncclGetLastError(nullptr), testing::ContainsRegex("TUTTI_SOCKET_IFNAME.*lo"));
}

TEST_P(NcclPitfalls, ItsOwnVariablesAreObeyedAndLeftoversPassedOver) {
  const auto gives_equal_ids = [](const char* address) {
    const Variable meeting("NCCL_COMM_ID", address);
    std::array<ncclUniqueId, 2> ids{};
    for (ncclUniqueId& id : ids) EXPECT_OK(ncclGetUniqueId(&id));
    return std::ranges::equal(ids[0].internal, ids[1].internal);
  };
  const Variable interface("NCCL_SOCKET_IFNAME", "=nowhere");
  EXPECT_TRUE(gives_equal_ids("127.0.0.1:19700"));
  EXPECT_FALSE(gives_equal_ids(":19700"));

  const Variable algorithm("NCCL_ALGO", "butterfly");
  ncclComm_t comm = nullptr;
  EXPECT_EQ(ncclCommInitAll(&comm, 1, nullptr), ncclInvalidArgument);
  EXPECT_THAT(ncclGetLastError(nullptr), testing::HasSubstr("NCCL_ALGO"));
}

TEST_P(NcclPitfalls, EmptyTransfersPairUpAndOtherRanksKeepTheirBuffers) {
  on_processes([](int rank, ncclComm_t comm, const GpuStream& stream) {
    const DeviceInts in(ints_of(rank, kRanks));
    const DeviceInts out(kRanks);
    EXPECT_OK(ncclAllGather(in, out, 0, ncclInt, comm, stream));
    EXPECT_OK(ncclGroupStart());
    for (int peer = 0; peer < kRanks; ++peer) {
      EXPECT_OK(ncclSend(in + peer, peer == 1 ? 1 : 0, ncclInt, peer, comm, stream));
      EXPECT_OK(ncclRecv(out + peer, rank == 1 ? 1 : 0, ncclInt, peer, comm, stream));
    }
    EXPECT_OK(ncclGroupEnd());
    const Ints exchanged =
        rank == 1 ? joined(kRanks, [](int peer) { return ints_of(peer, 1, 1); }) : Ints(kRanks, -1);
    EXPECT_EQ(stream.result(out), exchanged);
    EXPECT_OK(ncclReduce(in, out, kRanks, ncclInt, ncclSum, 0, comm, stream));
    EXPECT_EQ(stream.result(out), rank == 0 ? sum_of(kRanks, kRanks) : exchanged);
    EXPECT_EQ(in.peek(), ints_of(rank, kRanks));
  });
}

TEST_P(NcclPitfalls, NarrowSumsAndAveragesRoundOnceAtEverySize) {
  constexpr std::size_t kCount = 40'001;
  std::vector<Bytes> inputs;
  while (inputs.size() < kRanks) inputs.push_back(random_elements(TUTTI_BF16, kCount, inputs.size()));
  const std::map<ncclRedOp_t, Bytes> results{
      {ncclSum, reduce_by_reference(TUTTI_BF16, core::Operator::sum, inputs)},
      {ncclAvg, reduce_by_reference(TUTTI_BF16, core::Operator::avg, inputs)}};
  on_processes([&](int rank, ncclComm_t comm, const GpuStream& stream) {
    for (const auto& [op, wanted] : results)
      for (const std::size_t count : {std::size_t{7}, std::size_t{1001}, kCount}) {
        Bytes out(2 * count);
        EXPECT_OK(ncclAllReduce(inputs[rank].data(), out.data(), count, ncclBfloat16, op, comm, stream));
        EXPECT_OK(cudaStreamSynchronize(stream));
        EXPECT_TRUE(std::ranges::equal(out, std::span(wanted).first(out.size()))) << count;
      }
  });
}

TEST_P(NcclPitfalls, AWaitLeavesTheCoreIdleAndAForkedChildDoesNoHarm) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers use time of their own";
  on_processes([](int rank, ncclComm_t comm, const GpuStream&) {
    Child([] { std::exit(0); }).expect_success();
    if (rank == 2) std::this_thread::sleep_for(1s);
    const std::clock_t before = std::clock();
    expect_nccl_sum(comm, rank, kRanks);
    EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 4);
  });
}

INSTANTIATE_TEST_SUITE_P(On, NcclPitfalls, testing::Values("auto", "tcp"));

}  // namespace
}  // namespace tutti::test
