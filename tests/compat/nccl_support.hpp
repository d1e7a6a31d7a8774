#pragma once

#include <nccl.h>

#include "compat/support.hpp"

namespace tutti::test {

inline constexpr int kRanks = 3;

inline ncclUniqueId unique_id() {
  ncclUniqueId id;
  EXPECT_OK(ncclGetUniqueId(&id));
  return id;
}

using NcclBody = std::function<void(int rank, ncclComm_t comm, const GpuStream& stream)>;

// Ranks are threads. The tests of the installed programs have processes.
inline void on_nccl_ranks(const NcclBody& body) {
  const ncclUniqueId id = unique_id();
  in_parallel(kRanks, [&](int rank) {
    ncclComm_t comm = nullptr;
    EXPECT_OK(cudaSetDevice(rank));
    EXPECT_OK(ncclCommInitRank(&comm, kRanks, id, rank));
    body(rank, comm, GpuStream());
    EXPECT_OK(ncclCommDestroy(comm));
  });
}

inline ncclResult_t state_of(ncclComm_t comm, ncclResult_t once_other_than = ncclInProgress) {
  return once_not<ncclResult_t>(once_other_than, [&] {
    ncclResult_t state = ncclInternalError;
    EXPECT_OK(ncclCommGetAsyncError(comm, &state));
    return state;
  });
}

inline void expect_nccl_sum(ncclComm_t comm, int rank, int ranks) {
  const GpuStream stream;
  const DeviceInts values(ints_of(rank, 1001));
  EXPECT_OK(ncclAllReduce(values, values, 1001, ncclInt, ncclSum, comm, stream));
  EXPECT_EQ(stream.result(values), sum_of(ranks, 1001));
}

}  // namespace tutti::test
