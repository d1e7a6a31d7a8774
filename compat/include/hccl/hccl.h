/* Tutti's stand-in for HCCL's data operations. Counts and offsets are in elements, and arrays of them hold
 * uint64_t. */
#ifndef TUTTI_COMPAT_HCCL_H
#define TUTTI_COMPAT_HCCL_H

#include <hccl/hccl_comm.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

HcclResult HcclAllReduce(void* in, void* out, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclBroadcast(void* data, uint64_t count, HcclDataType type, uint32_t root, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclReduce(void* in, void* out, uint64_t count, HcclDataType type, HcclReduceOp op, uint32_t root,
                      HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatter(void* in, void* out, uint64_t count, HcclDataType type, HcclReduceOp op,
                             HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatterV(void* in, const void* counts, const void* offsets, void* out, uint64_t count,
                              HcclDataType type, HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclAllGather(void* in, void* out, uint64_t count, HcclDataType type, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclAllGatherV(void* in, uint64_t count, void* out, const void* counts, const void* offsets,
                          HcclDataType type, HcclComm comm, aclrtStream stream);
HcclResult HcclScatter(void* in, void* out, uint64_t count, HcclDataType type, uint32_t root, HcclComm comm,
                       aclrtStream stream);
HcclResult HcclAlltoAll(const void* in, uint64_t count, HcclDataType type, const void* out,
                        uint64_t out_count, HcclDataType out_type, HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAllV(const void* in, const void* counts, const void* offsets, HcclDataType type,
                         const void* out, const void* out_counts, const void* out_offsets,
                         HcclDataType out_type, HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAllVC(const void* in, const void* matrix, HcclDataType type, const void* out,
                          HcclDataType out_type, HcclComm comm, aclrtStream stream);
HcclResult HcclSend(void* in, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclRecv(void* out, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclBatchSendRecv(HcclSendRecvItem* items, uint32_t count, HcclComm comm, aclrtStream stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
