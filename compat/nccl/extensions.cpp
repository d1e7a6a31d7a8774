// Functions that frameworks look up but that <nccl.h> does not declare, and those that are refused.
#include <cstring>
#include <unordered_map>

#include "nccl/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::nccl;

namespace {

ncclResult_t refuse(const char* reason, const char* function = __builtin_FUNCTION()) {
  return guard([&] { fail(Fault::unsupported, "Tutti does not offer this: {}", reason); }, function);
}

constexpr const char* kNoDeviceApi = "kernels cannot call it";
constexpr const char* kNoParameters = "its settings are the variables that `tutti --help` lists";
constexpr const char* kNoSuspension = "destroy the communicator to give its memory back";
constexpr const char* kNoMsccl = "RCCL has withdrawn it too";

struct Team {
  int ranks;
  int rank;
  int stride;
};

struct Properties {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int rank;
  int ranks;
  int device;
  int management_device;
};

Team world_of(ncclComm_t comm) {
  Team team{0, 0, 1};
  if (pncclCommCount(comm, &team.ranks) == ncclSuccess) pncclCommUserRank(comm, &team.rank);
  return team;
}

}  // namespace

ncclResult_t pncclCommSuspend(ncclComm_t, int) { return refuse(kNoSuspension); }
ncclResult_t pncclCommResume(ncclComm_t) { return refuse(kNoSuspension); }
ncclResult_t pncclCommMemStats(ncclComm_t, ncclCommMemStat_t, uint64_t*) { return refuse(kNoSuspension); }

// It still ends the group, whose calls are dropped.
ncclResult_t pncclGroupSimulateEnd(ncclSimInfo_t*) {
  const ncclResult_t result = refuse("time the group with events");
  if (is_in_group()) pncclGroupEnd();
  return result;
}

#pragma GCC visibility push(default)

ncclResult_t ncclCommDump(ncclComm_t, std::unordered_map<std::string, std::string>&) {
  return refuse("run `tutti status --calls 20`");
}

// These read no argument, so they need not know their parameters.
#define TUTTI_REFUSED(name, reason)                            \
  extern "C" ncclResult_t p##name() { return refuse(reason); } \
  extern "C" __attribute__((weak)) ncclResult_t name() { return p##name(); }

TUTTI_REFUSED(ncclDevCommCreate, kNoDeviceApi)
TUTTI_REFUSED(ncclDevCommDestroy, kNoDeviceApi)
TUTTI_REFUSED(ncclGetLsaDevicePointer, kNoDeviceApi)
TUTTI_REFUSED(ncclGetPeerDevicePointer, kNoDeviceApi)
TUTTI_REFUSED(ncclGetMultimemDevicePointer, kNoDeviceApi)
TUTTI_REFUSED(ncclGetLsaMultimemDevicePointer, kNoDeviceApi)
TUTTI_REFUSED(ncclLsaBarrierCreateRequirement, kNoDeviceApi)
TUTTI_REFUSED(ncclGinBarrierCreateRequirement, kNoDeviceApi)
TUTTI_REFUSED(ncclLLA2ACreateRequirement, kNoDeviceApi)
TUTTI_REFUSED(ncclSetEncryption, "its traffic is not encrypted")
TUTTI_REFUSED(ncclParamBind, kNoParameters)
TUTTI_REFUSED(ncclParamGet, kNoParameters)
TUTTI_REFUSED(ncclParamGetI8, kNoParameters)
TUTTI_REFUSED(ncclParamGetI16, kNoParameters)
TUTTI_REFUSED(ncclParamGetI32, kNoParameters)
TUTTI_REFUSED(ncclParamGetI64, kNoParameters)
TUTTI_REFUSED(ncclParamGetU8, kNoParameters)
TUTTI_REFUSED(ncclParamGetU16, kNoParameters)
TUTTI_REFUSED(ncclParamGetU32, kNoParameters)
TUTTI_REFUSED(ncclParamGetU64, kNoParameters)
TUTTI_REFUSED(ncclParamGetStr, kNoParameters)
TUTTI_REFUSED(ncclParamGetParameter, kNoParameters)
TUTTI_REFUSED(ncclParamGetAllParameterKeys, kNoParameters)
TUTTI_REFUSED(ncclParamDumpAll, kNoParameters)
TUTTI_REFUSED(mscclLoadAlgo, kNoMsccl)
TUTTI_REFUSED(mscclRunAlgo, kNoMsccl)
TUTTI_REFUSED(mscclUnloadAlgo, kNoMsccl)

extern "C" {

// All that follows the ranks and devices is zero, which says that there is no device API.
ncclResult_t ncclCommQueryProperties(ncclComm_t comm, void* properties) {
  return guard([&] {
    Properties& known = require(static_cast<Properties*>(properties), "properties");
    if (known.size < sizeof known || known.magic != NCCL_API_MAGIC)
      fail(Fault::bad_value,
           "the properties are not initialised; start from NCCL_COMM_PROPERTIES_INITIALIZER");
    const auto rank = ready_comm(comm)->rank;
    known = {known.size,
             known.magic,
             known.version,
             rank->comm()->rank(),
             rank->comm()->size(),
             rank->device().ordinal,
             rank->device().physical};
    std::memset(&known + 1, 0, known.size - sizeof known);
  });
}

// No rank can load from another's memory, so each is alone in its team for that.
Team ncclTeamWorld(ncclComm_t comm) { return world_of(comm); }
Team ncclTeamRail(ncclComm_t comm) { return world_of(comm); }
Team ncclTeamLsa(ncclComm_t) { return {1, 0, 1}; }
int ncclTeamRankToLsa(ncclComm_t, Team team, int rank) { return (rank - team.rank) * team.stride; }
int ncclTeamRankToWorld(ncclComm_t comm, Team team, int rank) {
  return world_of(comm).rank + ncclTeamRankToLsa(comm, team, rank);
}

int ncclLLA2ACalcSlots(int, int) {
  refuse(kNoDeviceApi);
  return 0;
}

// Newer versions add a last argument, which tunes kernels.
#define TUTTI_WITH_CONFIG(name, parameters, arguments) \
  ncclResult_t nccl##name##Config parameters { return nccl##name arguments; }
#define TUTTI_BUFFERS const void *in, void *out, size_t count, ncclDataType_t type
#define TUTTI_QUEUE ncclComm_t comm, cudaStream_t stream, const void *

TUTTI_WITH_CONFIG(AllReduce, (TUTTI_BUFFERS, ncclRedOp_t op, TUTTI_QUEUE),
                  (in, out, count, type, op, comm, stream))
TUTTI_WITH_CONFIG(ReduceScatter, (TUTTI_BUFFERS, ncclRedOp_t op, TUTTI_QUEUE),
                  (in, out, count, type, op, comm, stream))
TUTTI_WITH_CONFIG(Reduce, (TUTTI_BUFFERS, ncclRedOp_t op, int root, TUTTI_QUEUE),
                  (in, out, count, type, op, root, comm, stream))
TUTTI_WITH_CONFIG(Broadcast, (TUTTI_BUFFERS, int root, TUTTI_QUEUE),
                  (in, out, count, type, root, comm, stream))
TUTTI_WITH_CONFIG(Gather, (TUTTI_BUFFERS, int root, TUTTI_QUEUE), (in, out, count, type, root, comm, stream))
TUTTI_WITH_CONFIG(Scatter, (TUTTI_BUFFERS, int root, TUTTI_QUEUE), (in, out, count, type, root, comm, stream))
TUTTI_WITH_CONFIG(AllGather, (TUTTI_BUFFERS, TUTTI_QUEUE), (in, out, count, type, comm, stream))
TUTTI_WITH_CONFIG(AlltoAll, (TUTTI_BUFFERS, TUTTI_QUEUE), (in, out, count, type, comm, stream))

}  // extern "C"

#pragma GCC visibility pop
