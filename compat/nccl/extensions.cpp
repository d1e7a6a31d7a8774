// Functions that frameworks look up but that <nccl.h> does not declare, and those that are refused.
#include <unordered_map>

#include "nccl/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::nccl;

namespace {

ncclResult_t refuse(const char* reason, const char* function = __builtin_FUNCTION()) {
  return guard([&] { fail(Fault::unsupported, "Tutti does not offer this: {}", reason); }, function);
}

constexpr const char* kNoDeviceApi =
    "the device API serves only kernels on the CPU, in programs built with Tutti's <nccl_device.h>";
constexpr const char* kNoMultimem = "there is no multimem; use ncclGetLsaDevicePointer";
constexpr const char* kNoGin = "there is no GIN; use ncclSend and ncclRecv";
constexpr const char* kNoLowLatency =
    "there are no LLA2A sessions; write to a window and pass an LSA barrier";
constexpr const char* kNoFabric = "there is no compute fabric; use ncclGetPeerDevicePointer";
constexpr const char* kNoParameters = "its settings are the variables that `tutti --help` lists";
constexpr const char* kNoSuspension = "destroy the communicator to give its memory back";
constexpr const char* kNoMsccl = "RCCL has withdrawn it too";

}  // namespace

ncclResult_t pncclCommSuspend(ncclComm_t, int) { return refuse(kNoSuspension); }
ncclResult_t pncclSetEncryption(const void*) { return refuse("set TUTTI_TLS to encrypt its traffic"); }
ncclResult_t pncclCommResume(ncclComm_t) { return refuse(kNoSuspension); }
ncclResult_t pncclCommMemStats(ncclComm_t, ncclCommMemStat_t, uint64_t*) { return refuse(kNoSuspension); }

ncclResult_t pncclGetMultimemDevicePointer(ncclWindow_t, size_t, ncclMultimemHandle_t, void**) {
  return refuse(kNoMultimem);
}
ncclResult_t pncclGetLsaMultimemDevicePointer(ncclWindow_t, size_t, void**) { return refuse(kNoMultimem); }
ncclResult_t pncclGinBarrierCreateRequirement(ncclComm_t, ncclTeam_t, int, ncclGinBarrierHandle_t*,
                                              ncclDevResourceRequirements_t*) {
  return refuse(kNoGin);
}
ncclResult_t pncclLLA2ACreateRequirement(int, int, ncclLLA2AHandle_t*, ncclDevResourceRequirements_t*) {
  return refuse(kNoLowLatency);
}

int pncclLLA2ACalcSlots(int, int) {
  refuse(kNoLowLatency);
  return 0;
}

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
TUTTI_REFUSED(ncclGetCftDeviceLeInfo, kNoFabric)
TUTTI_REFUSED(ncclGetPeerDeviceLeInfo, kNoFabric)
TUTTI_REFUSED(ncclGetMultimemDeviceLeInfo, kNoFabric)
TUTTI_REFUSED(ncclGinInboxA2ACreateRequirement, kNoGin)
TUTTI_REFUSED(ncclGinOutboxCreateRequirement, kNoGin)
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

// For programs that were built against NVIDIA's headers, whose kernels cannot run here.
ncclResult_t pncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t* properties) {
  return guard([&] { describe(comm, properties); });
}
__attribute__((weak, alias("pncclCommQueryProperties"))) ncclResult_t ncclCommQueryProperties(
    ncclComm_t, ncclCommProperties_t*);

// No ranks share a compute fabric, so its teams are empty.
ncclTeam_t pncclTeamCft() { return {0, 0, 1}; }
ncclTeam_t pncclTeamCftMultimem() { return pncclTeamCft(); }
__attribute__((weak)) ncclTeam_t ncclTeamCft() { return pncclTeamCft(); }
__attribute__((weak)) ncclTeam_t ncclTeamCftMultimem() { return pncclTeamCftMultimem(); }

void ncclResetDebugInitInternal() { pncclResetDebugInit(); }

}  // extern "C"

#pragma GCC visibility pop
