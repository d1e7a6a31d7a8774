/* Tutti's stand-in for HCCL's management of communicators. */
#ifndef TUTTI_COMPAT_HCCL_COMM_H
#define TUTTI_COMPAT_HCCL_COMM_H

#include <acl/acl.h>
#include <hccl/hccl_types.h>
#include <string.h>

static inline void HcclCommConfigInit(HcclCommConfig* config) {
  const size_t size = sizeof(HcclCommConfig);
  const uint32_t stamp[2] = {HCCL_COMM_CONFIG_MAGIC_WORD, HCCL_COMM_CONFIG_VERSION};
  if (!config) return;
  memset(config, 0, size);
  memcpy(config->reserved, &size, sizeof size);
  memcpy(config->reserved + sizeof size, stamp, sizeof stamp);
  config->hcclBufferSize = config->hcclDeterministic = config->hcclRdmaTrafficClass = UINT32_MAX;
  config->hcclRdmaServiceLevel = config->hcclQos = config->hcclChannelSqDepth = UINT32_MAX;
  config->hcclExecTimeOut = -1;
  config->hcclSymWinMaxMemSizePerRank = HCCL_DEFAULT_SYMMETRIC_MEMORY_STRIDE;
}

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

HcclResult HcclGetRootInfo(HcclRootInfo* root);
HcclResult HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo* root, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitRootInfoConfig(uint32_t ranks, const HcclRootInfo* root, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm);
HcclResult HcclCommInitClusterInfo(const char* rank_table, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitClusterInfoConfig(const char* rank_table, uint32_t rank, HcclCommConfig* config,
                                         HcclComm* comm);
HcclResult HcclCommInitAll(uint32_t ranks, int32_t* devices, HcclComm* results);
HcclResult HcclCreateSubCommConfig(HcclComm* parent, uint32_t ranks, uint32_t* members, uint64_t id,
                                   uint32_t rank, HcclCommConfig* config, HcclComm* child);
HcclResult HcclCommDestroy(HcclComm comm);

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* ranks);
HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank);
/* `name` has room for COMM_NAME_MAX_LENGTH bytes. */
HcclResult HcclGetCommName(HcclComm comm, char* name);
HcclResult HcclCommGetHandleWithName(const char* name, HcclComm* comm);
HcclResult HcclCommGetStatus(const char* name, HcclCommStatus* status);
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* error);
HcclResult HcclCommRegCommStateCallback(const char* name, HcclCommStateCallback callback, void* argument);
const char* HcclGetErrorString(HcclResult result);

HcclResult HcclSetConfig(HcclConfig setting, HcclConfigValue value);
HcclResult HcclGetConfig(HcclConfig setting, HcclConfigValue* value);
HcclResult HcclConfigGetInfo(HcclComm comm, HcclConfigType setting, uint32_t capacity, void* value);
uint32_t HcclGetCommConfigCapability(void);

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream);
HcclResult HcclGroupStart(void);
HcclResult HcclGroupEnd(void);
HcclResult HcclGroupStatusGet(bool* is_open);

HcclResult HcclCommSetMemoryRange(HcclComm comm, void* addresses, size_t bytes, size_t alignment,
                                  uint64_t flags);
HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void* addresses);
HcclResult HcclCommActivateCommMemory(HcclComm comm, void* memory, size_t bytes, size_t offset,
                                      aclrtDrvMemHandle pages, uint64_t flags);
HcclResult HcclCommDeactivateCommMemory(HcclComm comm, void* memory);
HcclResult HcclCommSymWinRegister(HcclComm comm, void* memory, uint64_t bytes, HcclCommSymWindow* window,
                                  uint32_t flags);
HcclResult HcclCommSymWinDeregister(HcclCommSymWindow window);
HcclResult HcclCommSymWinGet(HcclComm comm, void* memory, size_t bytes, HcclCommSymWindow* window,
                             size_t* offset);

/* These return HCCL_E_NOT_SUPPORT. */
HcclResult HcclCommSuspend(HcclComm comm);
HcclResult HcclCommResume(HcclComm comm);
HcclResult HcclCommWorkingDevNicSet(HcclComm comm, uint32_t* ranks, bool* use_backup, uint32_t count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
