// Programs that were built against NCCL's own header depend on these.
#include <nccl.h>
#include <tutti_compat/nccl_device_api.h>

static_assert(sizeof(ncclUniqueId) == 128 && alignof(ncclUniqueId) == 1);
static_assert(sizeof(ncclResult_t) == 4 && sizeof(ncclDataType_t) == 4 && sizeof(ncclRedOp_t) == 4);
static_assert(ncclUnhandledCudaError == 1 && ncclSystemError == 2 && ncclInternalError == 3 &&
              ncclInvalidArgument == 4 && ncclInvalidUsage == 5 && ncclRemoteError == 6 &&
              ncclInProgress == 7 && ncclTimeout == 8);
static_assert(ncclUint8 == 1 && ncclInt32 == 2 && ncclUint32 == 3 && ncclInt64 == 4 && ncclUint64 == 5 &&
              ncclFloat16 == 6 && ncclFloat32 == 7 && ncclFloat64 == 8 && ncclBfloat16 == 9 &&
              ncclFloat8e4m3 == 10 && ncclFloat8e5m2 == 11 && ncclNumTypes == 12);
static_assert(ncclProd == 1 && ncclMax == 2 && ncclMin == 3 && ncclAvg == 4 && ncclNumOps == 5);
static_assert(ncclScalarDevice == 0 && ncclScalarHostImmediate == 1 && ncclStatGpuMemTotal == 3);
static_assert(sizeof(ncclConfig_t) == 120 && offsetof(ncclConfig_t, blocking) == 16 &&
              offsetof(ncclConfig_t, netName) == 32 && offsetof(ncclConfig_t, trafficClass) == 44 &&
              offsetof(ncclConfig_t, commName) == 48 && offsetof(ncclConfig_t, nChannelsPerNetPeer) == 72 &&
              offsetof(ncclConfig_t, graphStreamOrdering) == 92 &&
              offsetof(ncclConfig_t, nvlsHostMode) == 112);
static_assert(sizeof(ncclCollConfig_t) == 72 && offsetof(ncclCollConfig_t, launchCompletionEvent) == 64);
static_assert(sizeof(ncclSimInfo_t) == 24 && sizeof(ncclWaitSignalDesc_t) == 16);
static_assert(NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH) == NCCL_VERSION_CODE &&
              NCCL_VERSION(2, 8, 4) == 2804);
static_assert(sizeof(__half) == 2 && sizeof(__nv_bfloat16) == 2 && std::is_trivial_v<__half>);
static_assert(sizeof(ncclTeam_t) == 12 && sizeof(ncclLsaBarrierHandle_t) == 8 &&
              sizeof(ncclDevResourceRequirements_t) == 56);
static_assert(offsetof(ncclCommProperties_t, deviceApiSupport) == 32 &&
              offsetof(ncclCommProperties_t, nLsaTeams) == 40 &&
              offsetof(ncclCommProperties_t, hostRmaSupport) == 44);
