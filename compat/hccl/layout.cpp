// Programs that were built against HCCL's own headers, and those that use ctypes, depend on these.
#include <hccl/hccl.h>

static_assert(sizeof(HcclResult) == 4 && sizeof(HcclDataType) == 4 && sizeof(HcclReduceOp) == 4 &&
              sizeof(HcclConfigValue) == 4);
static_assert(HCCL_E_PARA == 1 && HCCL_E_PTR == 2 && HCCL_E_NOT_SUPPORT == 5 && HCCL_E_NOT_FOUND == 6 &&
              HCCL_E_TIMEOUT == 9 && HCCL_E_RUNTIME == 15 && HCCL_E_AGAIN == 20 && HCCL_E_REMOTE == 21 &&
              HCCL_E_OOM == 24 && HCCL_E_RESERVED == 1042);
static_assert(HCCL_DATA_TYPE_FP16 == 3 && HCCL_DATA_TYPE_FP32 == 4 && HCCL_DATA_TYPE_UINT8 == 7 &&
              HCCL_DATA_TYPE_BFP16 == 11 && HCCL_DATA_TYPE_INT128 == 12 && HCCL_DATA_TYPE_FP8E4M3 == 15 &&
              HCCL_DATA_TYPE_FP8E8M0 == 17);
static_assert(HCCL_REDUCE_PROD == 1 && HCCL_REDUCE_MAX == 2 && HCCL_REDUCE_MIN == 3 && HCCL_RECV == 1 &&
              HCCL_COMM_CONFIG_RESERVED == 12);
static_assert(HCCL_CMD_BATCH_WRITE == 18 && HCCL_CMD_ALL == 21 && HCCL_CMD_MAX == 104 &&
              HCCL_OP_EXPANSION_AIV_ONLY == 6);
static_assert(sizeof(HcclRootInfo) == 4108);
static_assert(sizeof(HcclSendRecvItem) == 32 && offsetof(HcclSendRecvItem, buf) == 8 &&
              offsetof(HcclSendRecvItem, count) == 16 && offsetof(HcclSendRecvItem, dataType) == 24 &&
              offsetof(HcclSendRecvItem, remoteRank) == 28);
static_assert(sizeof(HcclCommConfig) == 2248 && offsetof(HcclCommConfig, hcclBufferSize) == 24 &&
              offsetof(HcclCommConfig, hcclCommName) == 32 && offsetof(HcclCommConfig, hcclUdi) == 160 &&
              offsetof(HcclCommConfig, hcclOpExpansionMode) == 288 &&
              offsetof(HcclCommConfig, hcclJobID) == 304 &&
              offsetof(HcclCommConfig, hcclExecTimeOut) == 316 && offsetof(HcclCommConfig, hcclAlgo) == 320 &&
              offsetof(HcclCommConfig, hcclRetryParams) == 1970 &&
              offsetof(HcclCommConfig, hcclBufferName) == 2098 && offsetof(HcclCommConfig, hcclQos) == 2228 &&
              offsetof(HcclCommConfig, hcclChannelSqDepth) == 2240);
static_assert(ACL_MEMCPY_DEVICE_TO_HOST == 2 && ACL_MEMCPY_DEFAULT == 4 &&
              ACL_MEM_MALLOC_HUGE1G_ONLY_P2P == 7 && ACL_HBM_MEM_NORMAL == 5 &&
              ACL_EVENT_RECORDED_STATUS_COMPLETE == 1 && ACL_STREAM_STATUS_COMPLETE == 0 && ACL_HOST == 1);
static_assert(sizeof(aclrtPhysicalMemProp) == 32 && offsetof(aclrtPhysicalMemProp, location) == 12);
