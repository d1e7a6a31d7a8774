/* Tutti's stand-in for HCCL's named groups. The world is that of the launcher, unless an init call gives
 * another. */
#ifndef TUTTI_COMPAT_HCOM_H
#define TUTTI_COMPAT_HCOM_H

#include <hccl/hccl_types.h>

#define HCCL_WORLD_GROUP "hccl_world_group"

typedef uint32_t u32;
typedef uint64_t u64;

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

HcclResult HcomInitByFile(const char* rank_table, const char* rank);
HcclResult HcomInitByRankTable(const char* json, u32 rank);
HcclResult HcomInitByString(const char* json, const char* rank, ...);
HcclResult HcomDestroy(void);

HcclResult HcomCreateGroup(const char* group, u32 count, u32* world_ranks);
HcclResult HcomDestroyGroup(const char* group);
HcclResult HcomGetRankSize(const char* group, u32* ranks);
HcclResult HcomGetRankId(const char* group, u32* rank);
HcclResult HcomGetLocalRankSize(const char* group, u32* ranks);
HcclResult HcomGetLocalRankId(const char* group, u32* rank);
HcclResult HcomGetWorldRankFromGroupRank(const char* group, u32 rank, u32* world_rank);
HcclResult HcomGetGroupRankFromWorldRank(u32 world_rank, const char* group, u32* rank);
HcclResult HcomGetCommHandleByGroup(const char* group, HcclComm* comm);

/* Hints for a graph compiler. They are checked, and have no effect. */
HcclResult HcomSetGradFusionByIndex(const char* group, u32 count, const u32* indices);
HcclResult HcomSetGradFusionBySize(const char* group, u32 count, const float* sizes);

/* Returns HCCL_E_NOT_SUPPORT. */
HcclResult HcomInitByMasterInfo(const char* address, const char* port, const char* device, const char* ranks,
                                const char* own_address, ...);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
