#include <hccl/hccl.h>
#include <hccl/hcom.h>

#include <array>
#include <cstring>

#include "compat/support.hpp"
#include "support/environment.hpp"

namespace tutti::test {
namespace {

constexpr HcclDataType kInt = HCCL_DATA_TYPE_INT32;
constexpr const char* kThreeDevices = R"({"version": "1.0", "server_list": [{"server_id": "a", "device": [
    {"rank_id": "0"}, {"rank_id": "1"}, {"rank_id": "2"}]}]})";
using Counts = std::array<uint64_t, 3>;
using HcclBody = std::function<void(uint32_t rank, HcclComm comm, const GpuStream& stream)>;

HcclCommConfig default_config() {
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  return config;
}

HcclRootInfo root_info() {
  HcclRootInfo root;
  EXPECT_OK(HcclGetRootInfo(&root));
  return root;
}

void on_hccl_ranks(const HcclBody& body, const HcclCommConfig& config = default_config()) {
  const HcclRootInfo root = root_info();
  in_parallel(3, [&](int rank) {
    HcclComm comm = nullptr;
    EXPECT_OK(aclrtSetDevice(rank));
    EXPECT_OK(cudaSetDevice(rank));
    EXPECT_OK(HcclCommInitRootInfoConfig(3, &root, rank, &config, &comm));
    body(rank, comm, GpuStream());
    EXPECT_OK(HcclCommDestroy(comm));
  });
}

int sum_over(HcclComm comm, int value) {
  const GpuStream stream(cudaStreamNonBlocking);
  EXPECT_OK(HcclAllReduce(&value, &value, 1, kInt, HCCL_REDUCE_SUM, comm, stream));
  EXPECT_OK(aclrtSynchronizeStream(stream));
  return value;
}

std::string name_of(HcclComm comm) {
  std::array<char, COMM_NAME_MAX_LENGTH> name{};
  EXPECT_OK(HcclGetCommName(comm, name.data()));
  return name.data();
}

TEST(Hccl, RunsTheEvenCollectives) {
  on_hccl_ranks([](uint32_t rank, HcclComm comm, const GpuStream& stream) {
    constexpr std::size_t kCount = 777;
    const DeviceInts in(ints_of(rank, 3 * kCount));
    const DeviceInts one(kCount);
    const DeviceInts all(3 * kCount);
    EXPECT_OK(HcclReduce(in, one, kCount, kInt, HCCL_REDUCE_SUM, 2, comm, stream));
    EXPECT_EQ(stream.result(one), rank == 2 ? sum_of(3, kCount) : Ints(kCount, -1));
    EXPECT_OK(HcclBroadcast(one, kCount, kInt, 2, comm, stream));
    EXPECT_EQ(stream.result(one), sum_of(3, kCount));
    EXPECT_OK(HcclAllReduce(in, one, kCount, kInt, HCCL_REDUCE_MAX, comm, stream));
    EXPECT_EQ(stream.result(one), ints_of(2, kCount));
    EXPECT_OK(HcclReduceScatter(in, one, kCount, kInt, HCCL_REDUCE_MIN, comm, stream));
    EXPECT_EQ(stream.result(one), ints_of(0, kCount, rank * kCount));
    EXPECT_OK(HcclScatter(rank == 1 ? in : static_cast<int*>(nullptr), one, kCount, kInt, 1, comm, stream));
    EXPECT_OK(HcclBarrier(comm, stream));
    EXPECT_EQ(stream.result(one), ints_of(1, kCount, rank * kCount));
    EXPECT_OK(HcclAllGather(in, all, 4 * kCount, HCCL_DATA_TYPE_HIF8, comm, stream));
    EXPECT_EQ(stream.result(all), joined(3, [](int peer) { return ints_of(peer, kCount); }));
    EXPECT_OK(HcclAlltoAll(in, kCount, kInt, all, kCount, kInt, comm, stream));
    EXPECT_EQ(stream.result(all), joined(3, [&](int peer) { return ints_of(peer, kCount, rank * kCount); }));
  });
}

TEST(Hccl, RunsTheUnevenCollectives) {
  on_hccl_ranks([](uint32_t rank, HcclComm comm, const GpuStream& stream) {
    const Counts counts{5, 0, 3};
    const Counts offsets{3, 3, 0};
    const DeviceInts in(ints_of(rank, 30));
    const DeviceInts own(counts[rank]);
    const DeviceInts all(8);
    EXPECT_OK(
        HcclReduceScatterV(in, &counts, &offsets, own, counts[rank], kInt, HCCL_REDUCE_SUM, comm, stream));
    EXPECT_OK(HcclAllGatherV(own, counts[rank], all, &counts, &offsets, kInt, comm, stream));
    EXPECT_EQ(stream.result(all), sum_of(3, 8));

    const Counts sent{counts[rank], counts[rank], counts[rank]};
    const Counts from{20, 10, 0};
    EXPECT_OK(HcclAlltoAllV(in, &sent, &from, kInt, all, &counts, &offsets, kInt, comm, stream));
    EXPECT_EQ(stream.result(all),
              joined(3, [&](int block) { return ints_of(2 - block, counts[2 - block], from[rank]); }));

    const std::array<Counts, 3> matrix{{{1, 2, 3}, {4, 0, 2}, {3, 6, 3}}};
    EXPECT_OK(HcclAlltoAllVC(in, &matrix, kInt, all, kInt, comm, stream));
    EXPECT_EQ(stream.result(all), joined(3, [&](int peer) {
                return ints_of(peer, matrix[peer][rank],
                               std::reduce(matrix[peer].begin(), matrix[peer].begin() + rank));
              }));
  });
}

TEST(Hccl, ExchangesMessagesSinglyInBatchesAndInGroups) {
  on_hccl_ranks([](uint32_t rank, HcclComm comm, const GpuStream& stream) {
    constexpr std::size_t kCount = 90'001;
    const uint32_t next = (rank + 1) % 3;
    const uint32_t previous = (rank + 2) % 3;
    const DeviceInts in(ints_of(rank, kCount));
    const DeviceInts out(kCount);
    const DeviceInts own(2);
    EXPECT_OK(HcclGroupStart());
    EXPECT_OK(HcclSend(in, kCount, kInt, next, comm, stream));
    EXPECT_OK(HcclRecv(out, kCount, kInt, previous, comm, stream));
    EXPECT_OK(HcclGroupEnd());
    EXPECT_EQ(stream.result(out), ints_of(previous, kCount));

    std::array<HcclSendRecvItem, 4> items{{{HCCL_SEND, in, kCount, kInt, previous},
                                           {HCCL_RECV, out, kCount, kInt, next},
                                           {HCCL_RECV, own, 2, kInt, rank},
                                           {HCCL_SEND, in, 2, kInt, rank}}};
    EXPECT_EQ(HcclBatchSendRecv(items.data(), 3, comm, stream), HCCL_E_PARA);
    EXPECT_OK(HcclBatchSendRecv(items.data(), 4, comm, stream));
    EXPECT_EQ(stream.result(out), ints_of(next, kCount));
    EXPECT_EQ(own.peek(), ints_of(rank, 2));
  });
}

TEST(Hccl, GivesItsCodesForBadCalls) {
  on_hccl_ranks([](uint32_t rank, HcclComm comm, const GpuStream& stream) {
    const DeviceInts in(9);
    const DeviceInts out(9);
    const Counts ones{1, 1, 1};
    EXPECT_OK(HcclAllReduce(nullptr, nullptr, 0, kInt, HCCL_REDUCE_SUM, nullptr, nullptr));
    EXPECT_OK(HcclBatchSendRecv(nullptr, 0, comm, stream));
    for (const HcclResult result :
         {HcclAllReduce(in, out, 1, kInt, HCCL_REDUCE_SUM, comm, nullptr),
          HcclBroadcast(in, 1, kInt, 0, nullptr, stream), HcclAllGather(nullptr, out, 1, kInt, comm, stream),
          HcclReduce(in, nullptr, 1, kInt, HCCL_REDUCE_SUM, 0, comm, stream),
          HcclBatchSendRecv(nullptr, 1, comm, stream)})
      EXPECT_EQ(result, HCCL_E_PTR);
    for (const HcclResult result :
         {HcclAllGather(in, out, 4, kInt, comm, stream), HcclBroadcast(in, 1, kInt, 3, comm, stream),
          HcclBroadcast(in, 1, HCCL_DATA_TYPE_RESERVED, 0, comm, stream),
          HcclAllReduce(in, out, 1, kInt, HCCL_REDUCE_RESERVED, comm, stream),
          HcclAlltoAll(in, 1, kInt, in, 1, kInt, comm, stream),
          HcclAlltoAll(in, 1, kInt, out, 2, kInt, comm, stream),
          HcclAlltoAll(in, 1, kInt, out, 1, HCCL_DATA_TYPE_FP32, comm, stream),
          HcclAllGatherV(in, 2, out, &ones, &ones, kInt, comm, stream)})
      EXPECT_EQ(result, HCCL_E_PARA);
    EXPECT_EQ(HcclSend(in, 1, kInt, rank, comm, stream), HCCL_E_NOT_SUPPORT);
    EXPECT_EQ(HcclAllReduce(in, out, 1, HCCL_DATA_TYPE_HIF8, HCCL_REDUCE_SUM, comm, stream),
              HCCL_E_NOT_SUPPORT);
    EXPECT_EQ(HcclCommSuspend(comm), HCCL_E_NOT_SUPPORT);
    EXPECT_EQ(sum_over(comm, 2), 6);
  });
}

TEST(Hccl, HonoursOnlyTheFieldsOfAConfigsVersion) {
  const auto result_with = [](uint32_t version, const std::function<void(HcclCommConfig&)>& change) {
    HcclCommConfig config = default_config();
    std::memcpy(&config.reserved[12], &version, sizeof version);
    change(config);
    const HcclRootInfo root = root_info();
    HcclComm comm = nullptr;
    const HcclResult result = HcclCommInitRootInfoConfig(1, &root, 0, &config, &comm);
    return result == HCCL_SUCCESS ? HcclCommDestroy(comm) : result;
  };
  const auto bad_algorithm = [](HcclCommConfig& config) { std::strcpy(config.hcclAlgo, "level0:nonsense"); };
  EXPECT_OK(result_with(7, bad_algorithm));
  EXPECT_EQ(result_with(8, bad_algorithm), HCCL_E_PARA);
  EXPECT_OK(result_with(99, [](HcclCommConfig& config) { config.hcclBufferSize = 1024; }));
  EXPECT_EQ(result_with(1, [](HcclCommConfig& config) { config.hcclBufferSize = 0; }), HCCL_E_PARA);
  EXPECT_EQ(result_with(1, [](HcclCommConfig& config) { config.hcclDeterministic = 3; }), HCCL_E_PARA);
  EXPECT_EQ(result_with(11, [](HcclCommConfig& config) { config.reserved[8] = 0; }), HCCL_E_PARA);
  EXPECT_EQ(result_with(2, [](HcclCommConfig& config) { std::ranges::fill(config.hcclCommName, 'x'); }),
            HCCL_E_PARA);
}

TEST(Hccl, MakesSubCommunicatorsWithoutWaiting) {
  HcclCommConfig named = default_config();
  std::strcpy(named.hcclCommName, "whole");
  named.hcclOpExpansionMode = 2;
  on_hccl_ranks(
      [](uint32_t rank, HcclComm comm, const GpuStream& /*stream*/) {
        HcclComm found = nullptr;
        HcclOpExpansionMode mode = HCCL_OP_EXPANSION_MODE_INVALID;
        EXPECT_OK(HcclCommGetHandleWithName("whole", &found));
        EXPECT_EQ(found, comm);
        EXPECT_OK(HcclConfigGetInfo(comm, HCCL_CONFIG_TYPE_OP_EXPANSION_MODE, sizeof mode, &mode));
        EXPECT_EQ(mode, HCCL_OP_EXPANSION_MODE_AI_CPU);

        HcclCommConfig config = default_config();
        std::array<uint32_t, 2> members{2, 0};
        HcclComm part = nullptr;
        EXPECT_EQ(HcclCreateSubCommConfig(&comm, 2, nullptr, 7, 0, &config, &part), HCCL_E_PARA);
        EXPECT_EQ(HcclCreateSubCommConfig(&comm, 2, members.data(), 7, rank / 2, &config, &part),
                  HCCL_E_PARA);
        EXPECT_OK(HcclCreateSubCommConfig(&comm, 2, nullptr, 0xffffffff, 0, &config, &part));
        for (int round = 0; round < 3 && rank != 1; ++round) {
          EXPECT_OK(HcclCreateSubCommConfig(&comm, 2, members.data(), 7, 1 - rank / 2, &config, &part));
          EXPECT_EQ(name_of(part), "whole_sub_7");
          EXPECT_TRUE(round == 1 || sum_over(part, rank + 10) == 22);
          EXPECT_OK(HcclCommDestroy(part));
        }
      },
      named);
}

TEST(Hccl, KeepsASubCommunicatorThatOutlivesItsParent) {
  std::array<HcclComm, 2> comms{};
  std::array<HcclComm, 2> parts{};
  HcclCommConfig config = default_config();
  EXPECT_OK(HcclCommInitAll(2, std::array{0, 1}.data(), comms.data()));
  for (const uint32_t rank : {0, 1}) {
    EXPECT_OK(
        HcclCreateSubCommConfig(&comms[rank], 2, std::array{0U, 1U}.data(), 1, rank, &config, &parts[rank]));
    EXPECT_OK(HcclCommDestroy(comms[rank]));
  }
  in_parallel(2, [&](int rank) { EXPECT_EQ(sum_over(parts[rank], rank + 3), 7); });
  for (HcclComm part : parts) EXPECT_OK(HcclCommDestroy(part));
}

TEST(Hccl, StartsFromARankTableOrAllAtOnce) {
  const TemporaryFile table(kThreeDevices);
  std::array<HcclComm, 3> comms{};
  std::vector<HcclCommStatePhase> phases;
  EXPECT_OK(HcclCommRegCommStateCallback(
      "test",
      [](HcclComm, HcclCommStatePhase phase, void* list) {
        static_cast<decltype(phases)*>(list)->push_back(phase);
        return HCCL_SUCCESS;
      },
      &phases));
  const auto use_and_destroy = [&] {
    in_parallel(3, [&](int rank) { EXPECT_EQ(sum_over(comms[rank], 1 << rank), 7); });
    for (HcclComm comm : comms) EXPECT_OK(HcclCommDestroy(comm));
  };
  EXPECT_EQ(HcclCommInitClusterInfo(table.path().c_str(), 3, comms.data()), HCCL_E_PARA);
  EXPECT_OK(HcclGroupStart());
  for (uint32_t rank = 0; rank < 3; ++rank)
    EXPECT_OK(HcclCommInitClusterInfo(table.path().c_str(), rank, &comms[rank]));
  EXPECT_OK(HcclGroupEnd());
  HcclComm again = nullptr;
  EXPECT_EQ(HcclCommInitClusterInfo(table.path().c_str(), 1, &again), HCCL_E_PARA);
  EXPECT_EQ(name_of(comms[1]), HCCL_WORLD_GROUP);
  use_and_destroy();
  EXPECT_THAT(phases, testing::ElementsAre(0, 1, 0, 1, 0, 1));

  EXPECT_EQ(HcclCommInitAll(3, std::array{4, 1, 4}.data(), comms.data()), HCCL_E_PARA);
  EXPECT_OK(HcclCommInitAll(3, std::array{4, 1, 6}.data(), comms.data()));
  use_and_destroy();
  EXPECT_OK(HcclCommRegCommStateCallback("test", nullptr, nullptr));
}

TEST(Hccl, SumsInActivatedMemoryAndInWindows) {
  on_hccl_ranks([](uint32_t rank, HcclComm comm, const GpuStream& stream) {
    constexpr std::size_t kBytes = 2 << 20;
    constexpr std::size_t kCount = 500'001;
    const aclrtPhysicalMemProp properties{};
    void* memory = nullptr;
    aclrtDrvMemHandle pages = nullptr;
    EXPECT_OK(aclrtReserveMemAddress(&memory, kBytes, 0, nullptr, 0));
    EXPECT_OK(aclrtMallocPhysical(&pages, kBytes, &properties, 0));
    EXPECT_OK(aclrtMapMem(memory, kBytes, 0, pages, 0));
    const std::span values(static_cast<int*>(memory) + 3, kCount);
    const auto expect_sum = [&] {
      std::ranges::copy(ints_of(rank, kCount), values.begin());
      EXPECT_OK(HcclAllReduce(values.data(), values.data(), kCount, kInt, HCCL_REDUCE_SUM, comm, stream));
      EXPECT_OK(aclrtSynchronizeStream(stream));
      EXPECT_TRUE(std::ranges::equal(values, sum_of(3, kCount)));
    };

    EXPECT_EQ(HcclCommActivateCommMemory(comm, memory, kBytes, 0, pages, 0), HCCL_E_PARA);
    EXPECT_OK(HcclCommSetMemoryRange(comm, memory, kBytes, 0, 0));
    EXPECT_OK(HcclCommActivateCommMemory(comm, memory, kBytes, 0, pages, 0));
    expect_sum();
    EXPECT_EQ(HcclCommUnsetMemoryRange(comm, memory), HCCL_E_PARA);
    EXPECT_OK(HcclCommDeactivateCommMemory(comm, memory));
    EXPECT_OK(HcclCommUnsetMemoryRange(comm, memory));

    std::array<HcclCommSymWindow, 2> windows{};
    std::size_t offset = 0;
    EXPECT_OK(HcclCommSymWinRegister(comm, memory, kBytes, windows.data(), 1));
    EXPECT_OK(HcclCommSymWinGet(comm, values.data(), 4, &windows[1], &offset));
    EXPECT_TRUE(windows[0] == windows[1] && offset == 12);
    expect_sum();
    EXPECT_OK(HcclCommSymWinDeregister(windows[0]));
    EXPECT_EQ(HcclCommSymWinGet(comm, memory, 4, &windows[1], &offset), HCCL_E_NOT_FOUND);
    EXPECT_OK(aclrtUnmapMem(memory));
    EXPECT_OK(aclrtFreePhysical(pages));
    EXPECT_OK(aclrtReleaseMemAddress(memory));
  });
}

TEST(Hccl, ReportsAMismatchThroughTheStreamAndTheAsyncError) {
  on_hccl_ranks([](uint32_t rank, HcclComm comm, const GpuStream& stream) {
    int value = 0;
    HcclResult error = HCCL_SUCCESS;
    EXPECT_OK(
        HcclAllReduce(&value, &value, 1, kInt, rank == 1 ? HCCL_REDUCE_MAX : HCCL_REDUCE_SUM, comm, stream));
    EXPECT_NE(aclrtSynchronizeStream(stream), ACL_SUCCESS);
    EXPECT_THAT(aclGetRecentErrMsg(), testing::HasSubstr("rank 1"));
    EXPECT_OK(HcclGetCommAsyncError(comm, &error));
    EXPECT_EQ(error, HCCL_E_REMOTE);
  });
}

uint32_t answer_of(HcclResult (*query)(const char*, uint32_t*), const char* group) {
  uint32_t answer = 99;
  EXPECT_OK(query(group, &answer));
  return answer;
}

TEST(Hcom, AnswersFromATableWithoutItsPeers) {
  EXPECT_EQ(answer_of(HcomGetRankSize, nullptr), 1U);
  EXPECT_OK(HcomInitByString(R"({"server_list": [
      {"server_id": "a", "host_ip": "127.0.0.1", "device": [{"rank_id": "0"}, {"rank_id": "1"}]},
      {"server_id": "b", "device": [{"rank_id": "2"}, {"rank_id": "3"}, {"rank_id": "4"}]}]})",
                             "4"));
  std::array<uint32_t, 3> members{4, 1, 3};
  uint32_t rank = 0;
  EXPECT_OK(HcomCreateGroup("g", 3, members.data()));
  EXPECT_THAT((std::array{answer_of(HcomGetRankSize, "g"), answer_of(HcomGetRankId, "g"),
                          answer_of(HcomGetLocalRankSize, "g"), answer_of(HcomGetLocalRankId, "g"),
                          answer_of(HcomGetLocalRankId, HCCL_WORLD_GROUP)}),
              testing::ElementsAre(3, 2, 2, 1, 2));
  EXPECT_OK(HcomGetWorldRankFromGroupRank("g", 0, &rank));
  EXPECT_EQ(rank, 1U);
  EXPECT_OK(HcomGetGroupRankFromWorldRank(3, "g", &rank));
  EXPECT_EQ(rank, 1U);

  for (const HcclResult result :
       {HcomCreateGroup("", 3, members.data()),
        HcomCreateGroup(std::string(128, 'x').c_str(), 3, members.data()),
        HcomCreateGroup(HCCL_WORLD_GROUP, 3, members.data()), HcomCreateGroup("g", 3, members.data()),
        HcomCreateGroup("h", 0, members.data()), HcomCreateGroup("h", 2, std::array{4U, 5U}.data()),
        HcomCreateGroup("h", 2, std::array{4U, 4U}.data()), HcomDestroyGroup(HCCL_WORLD_GROUP),
        HcomDestroyGroup("h"), HcomGetWorldRankFromGroupRank("g", 3, &rank),
        HcomGetGroupRankFromWorldRank(2, "g", &rank), HcomInitByRankTable(kThreeDevices, 0)})
    EXPECT_EQ(result, HCCL_E_PARA);
  for (const HcclResult result :
       {HcomCreateGroup(nullptr, 3, members.data()), HcomCreateGroup("h", 3, nullptr),
        HcomDestroyGroup(nullptr), HcomGetRankSize("g", nullptr)})
    EXPECT_EQ(result, HCCL_E_PTR);
  EXPECT_EQ(HcomCreateGroup("h", 2, &members[1]), HCCL_E_NOT_FOUND);
  EXPECT_OK(HcomDestroyGroup("g"));
  EXPECT_EQ(HcomGetRankId("g", &rank), HCCL_E_NOT_FOUND);
  EXPECT_OK(HcomDestroy());
}

// A label hides who shares a host, and the members then meet through the world.
TEST(Hcom, GivesHandlesThatCommunicate) {
  const TemporaryFile table(kThreeDevices);
  const Variable token("TUTTI_TOKEN", table.path());
  for (const bool labelled : {false, true})
    in_children(3, [&](int rank) {
      const Variable host("TUTTI_HOST", labelled ? "same" : "");
      HcclComm comm = nullptr;
      EXPECT_OK(HcomInitByFile(table.path().c_str(), std::to_string(rank).c_str()));
      for (int round = 0; round < 2 && rank != 1; ++round) {
        EXPECT_OK(HcomCreateGroup("ends", 2, std::array{2U, 0U}.data()));
        EXPECT_OK(HcomGetCommHandleByGroup("ends", &comm));
        EXPECT_EQ(sum_over(comm, 1 << rank), 5);
        EXPECT_EQ(HcclCommDestroy(comm), HCCL_E_PARA);
        EXPECT_OK(HcomDestroyGroup("ends"));
      }
      EXPECT_OK(HcomGetCommHandleByGroup(HCCL_WORLD_GROUP, &comm));
      EXPECT_EQ(sum_over(comm, 1 << rank), 7);
      EXPECT_OK(HcomDestroy());
    });
}

}  // namespace
}  // namespace tutti::test
