/* A team is a run of ranks at equal distances, seen from one of them. Include <nccl_device.h> instead. */
#pragma once

#include <tutti_compat/nccl_device_api.h>

static inline int ncclTeamRankToTeam(ncclTeam_t to, ncclTeam_t from, int rank) {
  return to.rank + (rank - from.rank) * from.stride / to.stride;
}

static inline bool ncclTeamRankIsMember(ncclTeam_t to, ncclTeam_t from, int rank) {
  const int place = ncclTeamRankToTeam(to, from, rank);
  return (rank - from.rank) * from.stride % to.stride == 0 && place >= 0 && place < to.nRanks;
}

static inline ncclTeam_t ncclTeamInnerFactor(ncclTeam_t parent, int inner_size) {
  const ncclTeam_t inner = {inner_size, parent.rank % inner_size, parent.stride};
  return inner;
}

static inline ncclTeam_t ncclTeamOuterFactor(ncclTeam_t parent, int inner_size) {
  const ncclTeam_t outer = {parent.nRanks / inner_size, parent.rank / inner_size, parent.stride * inner_size};
  return outer;
}

/* The ranks of `parent` that are not in `subset`, in ascending order. */
static inline int ncclTeamRankInDifference(ncclTeam_t parent, ncclTeam_t subset, int index) {
  int member = 0;
  while (member < subset.nRanks && ncclTeamRankToTeam(parent, subset, member) <= index + member) ++member;
  return index + member;
}

#ifdef __cplusplus
struct ncclTeamTagWorld {};
struct ncclTeamTagLsa {};
struct ncclTeamTagRail {};

inline ncclTeam ncclTeamWorld(const ncclDevComm& comm) { return {comm.nRanks, comm.rank, 1}; }
inline ncclTeam ncclTeamLsa(const ncclDevComm& comm) { return {comm.lsaSize, comm.lsaRank, 1}; }
inline ncclTeam ncclTeamRail(const ncclDevComm& comm) {
  return ncclTeamOuterFactor(ncclTeamWorld(comm), comm.lsaSize);
}
inline int ncclTeamRankToWorld(const ncclDevComm& comm, ncclTeam team, int rank) {
  return ncclTeamRankToTeam(ncclTeamWorld(comm), team, rank);
}
inline int ncclTeamRankToLsa(const ncclDevComm& comm, ncclTeam team, int rank) {
  return ncclTeamRankToTeam(ncclTeamLsa(comm), team, rank);
}
#endif
