/* The types and host functions of NCCL's device API. Include <nccl_device.h> instead. */
#pragma once

#include <stdbool.h>
#include <tutti_compat/nccl_api.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The structs down to the properties have NCCL's layout. */

typedef struct ncclTeam {
  int nRanks;
  int rank;
  int stride;
} ncclTeam_t;

/* It counts steps of TUTTI_NCCL_RESOURCE_STEP bytes into the resource window. */
typedef uint32_t ncclDevResourceHandle;
typedef ncclDevResourceHandle ncclDevResourceHandle_t;
#define TUTTI_NCCL_RESOURCE_STEP 128

typedef uint32_t ncclGinSignal_t;
typedef uint32_t ncclGinCounter_t;

typedef struct ncclMultimemHandle {
  void* mcBasePtr;
} ncclMultimemHandle_t;

typedef struct ncclLsaBarrierHandle {
  ncclDevResourceHandle_t bufHandle;
  int nBarriers;
} ncclLsaBarrierHandle_t;

/* A barrier has one counter for each rank of its team, and shares no cache line with another. */
#define TUTTI_NCCL_BARRIER_BYTES(ranks) \
  ((sizeof(uint64_t) * (size_t)(ranks) / TUTTI_NCCL_RESOURCE_STEP + 1) * TUTTI_NCCL_RESOURCE_STEP)

typedef struct ncclGinBarrierHandle {
  ncclGinSignal_t signal0;
  ncclDevResourceHandle_t bufHandle;
} ncclGinBarrierHandle_t;

typedef struct ncclLLA2AHandle {
  ncclDevResourceHandle_t bufHandle;
  uint32_t nSlots;
} ncclLLA2AHandle_t;

typedef struct ncclDevResourceRequirements {
  struct ncclDevResourceRequirements* next;
  size_t bufferSize;
  size_t bufferAlign;
  ncclDevResourceHandle_t* outBufferHandle;
  int ginSignalCount;
  int ginCounterCount;
  ncclGinSignal_t* outGinSignalStart;
  ncclGinCounter_t* outGinCounterStart;
} ncclDevResourceRequirements_t;

typedef struct ncclTeamRequirements {
  struct ncclTeamRequirements* next;
  ncclTeam_t team;
  bool multimem;
  ncclMultimemHandle_t* outMultimemHandle;
} ncclTeamRequirements_t;

typedef enum { NCCL_GIN_TYPE_NONE = 0, NCCL_GIN_TYPE_PROXY = 2, NCCL_GIN_TYPE_GDAKI = 3 } ncclGinType_t;

typedef struct ncclCommProperties {
  size_t size;
  unsigned magic;
  unsigned version;
  int rank;
  int nRanks;
  int cudaDev;
  int nvmlDev;
  bool deviceApiSupport;
  bool multimemSupport;
  ncclGinType_t ginType;
  int nLsaTeams;
  bool hostRmaSupport;
  ncclGinType_t railedGinType;
} ncclCommProperties_t;

#define NCCL_COMM_PROPERTIES_INITIALIZER                                                       \
  {                                                                                            \
    sizeof(ncclCommProperties_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, 0, 0, 0, 0, false, false, \
        NCCL_GIN_TYPE_NONE, 0, false, NCCL_GIN_TYPE_NONE                                       \
  }

typedef enum {
  NCCL_GIN_CONNECTION_NONE,
  NCCL_GIN_CONNECTION_FULL,
  NCCL_GIN_CONNECTION_RAIL
} ncclGinConnectionType_t;

/* Programs that were written for NCCL 2.28 start from zeros, and that works too. */
typedef struct ncclDevCommRequirements {
  size_t size;
  unsigned magic;
  unsigned version;
  ncclDevResourceRequirements_t* resourceRequirementsList;
  ncclTeamRequirements_t* teamRequirementsList;
  bool lsaMultimem;
  int barrierCount;
  int lsaBarrierCount;
  int railGinBarrierCount;
  int lsaLLA2ABlockCount;
  int lsaLLA2ASlotCount;
  bool ginForceEnable;
  int ginContextCount;
  int ginSignalCount;
  int ginCounterCount;
  ncclGinConnectionType_t ginConnectionType;
  bool ginExclusiveContexts;
  int ginQueueDepth;
  int worldGinBarrierCount;
} ncclDevCommRequirements_t;

#define NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER                                                              \
  {                                                                                                         \
    sizeof(ncclDevCommRequirements_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, NULL, NULL, false, 0, 0, 0, 0, 0, \
        false, 0, 0, 0, NCCL_GIN_CONNECTION_NONE, false, 0, 0                                               \
  }

typedef struct ncclDevComm {
  int rank;
  int nRanks;
  int lsaRank;
  int lsaSize;
  ncclWindow_t resourceWindow;
  ncclMultimemHandle_t lsaMultimem;
  ncclLsaBarrierHandle_t lsaBarrier;
  ncclLsaBarrierHandle_t hybridLsaBarrier;
  ncclGinBarrierHandle_t railGinBarrier;
  int ginContextCount;
  int ginSignalCount;
  int ginCounterCount;
} ncclDevComm_t;

/* A kernel's wait for the counter of a barrier. The times start at zero, and only the library sets them. */
typedef struct tutti_nccl_wait {
  const uint64_t* counter;
  uint64_t least;
  int lsaPeer;
  double began;
  double inspected;
} tutti_nccl_wait;

/* What kernels know of a window. It outlives the window, so that a late use is found. */
struct ncclWindow_vidmem {
  /* By rank in the LSA team. There are `reachable` of them: all, or else none and an `obstacle`. */
  char* const* bases;
  int reachable;
  int lsaRank;
  int worldRank;
  /* NULL once the window has ended. */
  char* local;
  const char* obstacle;
  /* Returns why the wait is in vain, or NULL. */
  const char* (*inspect)(void* context, tutti_nccl_wait* wait);
  void* context;
};

#define TUTTI_NCCL_FUNCTION(result, name, ...) \
  result nccl##name(__VA_ARGS__);              \
  result pnccl##name(__VA_ARGS__);
#include <tutti_compat/nccl_device_functions.h>
#undef TUTTI_NCCL_FUNCTION

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
