/* Define TUTTI_NCCL_FUNCTION(result, name, parameters...) before including this. */

/* Library */
TUTTI_NCCL_FUNCTION(ncclResult_t, GetVersion, int* version)
TUTTI_NCCL_FUNCTION(const char*, GetErrorString, ncclResult_t result)
TUTTI_NCCL_FUNCTION(const char*, GetLastError, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(void, ResetDebugInit, void)

/* Communicators */
TUTTI_NCCL_FUNCTION(ncclResult_t, GetUniqueId, ncclUniqueId* id)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommInitRank, ncclComm_t* comm, int ranks, ncclUniqueId id, int rank)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommInitRankConfig, ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                    ncclConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommInitRankScalable, ncclComm_t* comm, int ranks, int rank, int id_count,
                    ncclUniqueId* ids, ncclConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommInitAll, ncclComm_t* comms, int ranks, const int* devices)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommSplit, ncclComm_t comm, int color, int key, ncclComm_t* child,
                    ncclConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommFinalize, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommDestroy, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommAbort, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommGetAsyncError, ncclComm_t comm, ncclResult_t* state)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommCount, ncclComm_t comm, int* ranks)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommCuDevice, ncclComm_t comm, int* device)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommUserRank, ncclComm_t comm, int* rank)

/* Memory */
TUTTI_NCCL_FUNCTION(ncclResult_t, MemAlloc, void** memory, size_t bytes)
TUTTI_NCCL_FUNCTION(ncclResult_t, MemFree, void* memory)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommRegister, ncclComm_t comm, void* memory, size_t bytes, void** handle)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommDeregister, ncclComm_t comm, void* handle)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommWindowRegister, ncclComm_t comm, void* memory, size_t bytes,
                    ncclWindow_t* window, int flags)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommWindowDeregister, ncclComm_t comm, ncclWindow_t window)
TUTTI_NCCL_FUNCTION(ncclResult_t, WinGetUserPtr, ncclComm_t comm, ncclWindow_t window, void** memory)

/* Operators, collectives and messages */
TUTTI_NCCL_FUNCTION(ncclResult_t, RedOpCreatePreMulSum, ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                    ncclScalarResidence_t residence, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(ncclResult_t, RedOpDestroy, ncclRedOp_t op, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(ncclResult_t, AllReduce, const void* in, void* out, size_t count, ncclDataType_t type,
                    ncclRedOp_t op, ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, Reduce, const void* in, void* out, size_t count, ncclDataType_t type,
                    ncclRedOp_t op, int root, ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, Broadcast, const void* in, void* out, size_t count, ncclDataType_t type,
                    int root, ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, Bcast, void* data, size_t count, ncclDataType_t type, int root,
                    ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, ReduceScatter, const void* in, void* out, size_t count, ncclDataType_t type,
                    ncclRedOp_t op, ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, AllGather, const void* in, void* out, size_t count, ncclDataType_t type,
                    ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, AlltoAll, const void* in, void* out, size_t count, ncclDataType_t type,
                    ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, Gather, const void* in, void* out, size_t count, ncclDataType_t type,
                    int root, ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, Scatter, const void* in, void* out, size_t count, ncclDataType_t type,
                    int root, ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, Send, const void* in, size_t count, ncclDataType_t type, int peer,
                    ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, Recv, void* out, size_t count, ncclDataType_t type, int peer,
                    ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, PutSignal, const void* in, size_t count, ncclDataType_t type, int peer,
                    ncclWindow_t window, size_t offset, int signal, int context, unsigned flags,
                    ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, Signal, int peer, int signal, int context, unsigned flags, ncclComm_t comm,
                    TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, WaitSignal, int count, ncclWaitSignalDesc_t* signals, ncclComm_t comm,
                    TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, GroupStart, void)
TUTTI_NCCL_FUNCTION(ncclResult_t, GroupEnd, void)

/* Collectives with a config, which may be NULL */
TUTTI_NCCL_FUNCTION(ncclResult_t, AllReduceConfig, const void* in, void* out, size_t count,
                    ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, TUTTI_NCCL_STREAM stream,
                    const ncclCollConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, ReduceConfig, const void* in, void* out, size_t count, ncclDataType_t type,
                    ncclRedOp_t op, int root, ncclComm_t comm, TUTTI_NCCL_STREAM stream,
                    const ncclCollConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, BroadcastConfig, const void* in, void* out, size_t count,
                    ncclDataType_t type, int root, ncclComm_t comm, TUTTI_NCCL_STREAM stream,
                    const ncclCollConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, ReduceScatterConfig, const void* in, void* out, size_t count,
                    ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, TUTTI_NCCL_STREAM stream,
                    const ncclCollConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, AllGatherConfig, const void* in, void* out, size_t count,
                    ncclDataType_t type, ncclComm_t comm, TUTTI_NCCL_STREAM stream,
                    const ncclCollConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, AlltoAllConfig, const void* in, void* out, size_t count,
                    ncclDataType_t type, ncclComm_t comm, TUTTI_NCCL_STREAM stream,
                    const ncclCollConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, GatherConfig, const void* in, void* out, size_t count, ncclDataType_t type,
                    int root, ncclComm_t comm, TUTTI_NCCL_STREAM stream, const ncclCollConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, ScatterConfig, const void* in, void* out, size_t count, ncclDataType_t type,
                    int root, ncclComm_t comm, TUTTI_NCCL_STREAM stream, const ncclCollConfig_t* config)

/* RCCL's extras, which both libraries have */
TUTTI_NCCL_FUNCTION(ncclResult_t, AllToAll, const void* in, void* out, size_t count, ncclDataType_t type,
                    ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, AlltoAllv, const void* in, const size_t* in_counts,
                    const size_t* in_offsets, void* out, const size_t* out_counts, const size_t* out_offsets,
                    ncclDataType_t type, ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, AllToAllv, const void* in, const size_t* in_counts,
                    const size_t* in_offsets, void* out, const size_t* out_counts, const size_t* out_offsets,
                    ncclDataType_t type, ncclComm_t comm, TUTTI_NCCL_STREAM stream)
TUTTI_NCCL_FUNCTION(ncclResult_t, AllReduceWithBias, const void* in, void* out, size_t count,
                    ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, TUTTI_NCCL_STREAM stream,
                    const void* bias)

/* These return ncclInvalidUsage */
TUTTI_NCCL_FUNCTION(ncclResult_t, CommRevoke, ncclComm_t comm, int flags)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommShrink, ncclComm_t comm, int* excluded, int count, ncclComm_t* shrunk,
                    ncclConfig_t* config, int flags)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommGetUniqueId, ncclComm_t comm, ncclUniqueId* id)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommGrow, ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank,
                    ncclComm_t* grown, ncclConfig_t* config)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommSuspend, ncclComm_t comm, int flags)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommResume, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(ncclResult_t, CommMemStats, ncclComm_t comm, ncclCommMemStat_t statistic, uint64_t* value)
TUTTI_NCCL_FUNCTION(ncclResult_t, GroupSimulateEnd, ncclSimInfo_t* simulation)
TUTTI_NCCL_FUNCTION(ncclResult_t, SetEncryption, const void* config)
