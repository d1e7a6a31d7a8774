// The host's side of the device API. device_api.cu has the kernels.
#include <nccl_device.h>

#include <array>
#include <cstring>

#include "compat/nccl_support.hpp"

// What programs that were built against NVIDIA's headers call.
ncclResult_t query_as_foreigner(ncclComm_t, void*) __asm__("ncclCommQueryProperties");
ncclResult_t create_as_foreigner(ncclComm_t, const void*, void*) __asm__("ncclDevCommCreate");

namespace tutti::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

TEST(NcclDevice, TellsEachProgramWhatItCanUse) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream&) {
    ncclCommProperties_t ours = NCCL_COMM_PROPERTIES_INITIALIZER;
    ncclCommProperties_t theirs = ours;
    EXPECT_OK(ncclCommQueryProperties(comm, &ours));
    EXPECT_OK(query_as_foreigner(comm, &theirs));
    for (const auto& known : {ours, theirs}) {
      EXPECT_THAT((std::array{known.rank, known.nRanks, known.cudaDev, known.nLsaTeams}),
                  ElementsAre(rank, kRanks, rank, 1));
      EXPECT_TRUE(known.hostRmaSupport && !known.multimemSupport && known.ginType == NCCL_GIN_TYPE_NONE);
    }
    EXPECT_TRUE(ours.deviceApiSupport);
    EXPECT_FALSE(theirs.deviceApiSupport);

    theirs.size = offsetof(ncclCommProperties_t, nLsaTeams);
    theirs.nLsaTeams = 77;
    EXPECT_OK(query_as_foreigner(comm, &theirs));
    EXPECT_EQ(theirs.nLsaTeams, 77);
    std::array<char, 8> tiny{"canary"};
    EXPECT_EQ(create_as_foreigner(comm, tiny.data(), tiny.data()), ncclInvalidUsage);
    EXPECT_STREQ(tiny.data(), "canary");
  });
}

TEST(NcclDevice, RefusesWhatIsAbsentOrUnequal) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream&) {
    const auto create = [&](const ncclDevCommRequirements& needs) {
      ncclDevComm made;
      return ncclDevCommCreate(comm, &needs, &made);
    };
    ncclDevCommRequirements needs = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    needs.lsaMultimem = true;
    EXPECT_EQ(create(needs), ncclInvalidUsage);
    needs = {};
    needs.ginSignalCount = 1;
    EXPECT_EQ(create(needs), ncclInvalidUsage);
    needs = {};
    needs.lsaBarrierCount = -1;
    EXPECT_EQ(create(needs), ncclInvalidArgument);
    needs.lsaBarrierCount = rank == 2 ? 4 : 3;
    EXPECT_EQ(create(needs), ncclInvalidUsage);
    EXPECT_THAT(ncclGetLastError(comm), HasSubstr("those of rank 2"));
    expect_nccl_sum(comm, rank, kRanks);
  });
}

TEST(NcclDevice, TheHostReachesWindowsOfAnyLength) {
  on_nccl_ranks([](int rank, ncclComm_t comm, const GpuStream&) {
    const auto bytes_of = [](int peer) { return (1 + 3001 * peer) * sizeof(int); };
    void* memory = nullptr;
    ncclWindow_t window = nullptr;
    EXPECT_OK(ncclMemAlloc(&memory, bytes_of(rank)));
    static_cast<int*>(memory)[3001L * rank] = 50 + rank;
    EXPECT_OK(ncclCommWindowRegister(comm, memory, bytes_of(rank), &window, NCCL_WIN_COLL_SYMMETRIC));
    void* last = nullptr;
    for (int peer = 0; peer < kRanks; ++peer) {
      ASSERT_EQ(ncclGetPeerDevicePointer(window, bytes_of(peer) - sizeof(int), peer, &last), ncclSuccess);
      EXPECT_EQ(*static_cast<int*>(last), 50 + peer);
      EXPECT_EQ(ncclGetLsaDevicePointer(window, bytes_of(peer) + 1, peer, &last), ncclInvalidArgument);
    }
    EXPECT_EQ(ncclGetLsaDevicePointer(window, 0, kRanks, &last), ncclInvalidArgument);
    expect_nccl_sum(comm, rank, kRanks);
    EXPECT_OK(ncclCommWindowDeregister(comm, window));
    EXPECT_EQ(ncclGetLsaDevicePointer(window, 0, 0, &last), ncclInvalidArgument);
    EXPECT_OK(ncclMemFree(memory));
  });
}

TEST(NcclDevice, TeamsDivideEveryRunOfAHostsRanks) {
  const ncclUniqueId id = unique_id();
  in_children(6, [&](int rank) {
    const Variable host("TUTTI_HOST", rank < 4 ? "first" : "second");
    ncclComm_t comm = nullptr;
    EXPECT_OK(ncclCommInitRank(&comm, 6, id, rank));
    const ncclTeam rail = ncclTeamRail(comm);
    EXPECT_THAT(ncclTeamLsa(comm), FieldsAre(2, rank % 2, 1));
    EXPECT_THAT(rail, FieldsAre(3, rank / 2, 2));
    EXPECT_EQ(ncclTeamRankToWorld(comm, rail, 2), 4 + rank % 2);
    EXPECT_EQ(ncclTeamRankIsMember(rail, ncclTeamWorld(comm), 3), rank % 2 == 1);
    EXPECT_EQ(ncclTeamRankInDifference(ncclTeamWorld(comm), rail, 1), 3 - rank % 2);

    void* memory = nullptr;
    ncclWindow_t window = nullptr;
    EXPECT_OK(ncclMemAlloc(&memory, sizeof rank));
    std::memcpy(memory, &rank, sizeof rank);
    EXPECT_OK(ncclCommWindowRegister(comm, memory, sizeof rank, &window, 0));
    for (int peer = 0; peer < 6; ++peer) {
      EXPECT_OK(ncclGetPeerDevicePointer(window, 0, peer, &memory));
      EXPECT_EQ(memory == nullptr ? -1 : *static_cast<int*>(memory), peer / 2 == rank / 2 ? peer : -1);
    }
    EXPECT_OK(ncclCommDestroy(comm));
  });
}

}  // namespace
}  // namespace tutti::test
