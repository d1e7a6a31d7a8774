/* Define TUTTI_NCCL_FUNCTION(result, name, parameters...) before including this. */

TUTTI_NCCL_FUNCTION(ncclResult_t, CommQueryPropertiesOnCpu, ncclComm_t comm, ncclCommProperties_t* properties)
TUTTI_NCCL_FUNCTION(ncclResult_t, DevCommCreateOnCpu, ncclComm_t comm,
                    const ncclDevCommRequirements_t* requirements, ncclDevComm_t* device_comm)
TUTTI_NCCL_FUNCTION(ncclResult_t, DevCommDestroyOnCpu, ncclComm_t comm, const ncclDevComm_t* device_comm)
TUTTI_NCCL_FUNCTION(ncclResult_t, LsaBarrierCreateRequirement, ncclTeam_t team, int barriers,
                    ncclLsaBarrierHandle_t* handle, ncclDevResourceRequirements_t* requirement)
TUTTI_NCCL_FUNCTION(ncclResult_t, GetLsaDevicePointer, ncclWindow_t window, size_t offset, int lsa_peer,
                    void** memory)
TUTTI_NCCL_FUNCTION(ncclResult_t, GetPeerDevicePointer, ncclWindow_t window, size_t offset, int peer,
                    void** memory)
TUTTI_NCCL_FUNCTION(ncclTeam_t, TeamWorld, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(ncclTeam_t, TeamLsa, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(ncclTeam_t, TeamRail, ncclComm_t comm)
TUTTI_NCCL_FUNCTION(int, TeamRankToWorld, ncclComm_t comm, ncclTeam_t team, int rank)
TUTTI_NCCL_FUNCTION(int, TeamRankToLsa, ncclComm_t comm, ncclTeam_t team, int rank)

/* These are refused */
TUTTI_NCCL_FUNCTION(ncclResult_t, GetMultimemDevicePointer, ncclWindow_t window, size_t offset,
                    ncclMultimemHandle_t multimem, void** memory)
TUTTI_NCCL_FUNCTION(ncclResult_t, GetLsaMultimemDevicePointer, ncclWindow_t window, size_t offset,
                    void** memory)
TUTTI_NCCL_FUNCTION(ncclResult_t, GinBarrierCreateRequirement, ncclComm_t comm, ncclTeam_t team, int barriers,
                    ncclGinBarrierHandle_t* handle, ncclDevResourceRequirements_t* requirement)
TUTTI_NCCL_FUNCTION(ncclResult_t, LLA2ACreateRequirement, int blocks, int slots, ncclLLA2AHandle_t* handle,
                    ncclDevResourceRequirements_t* requirement)
TUTTI_NCCL_FUNCTION(int, LLA2ACalcSlots, int elements, int element_bytes)
