/* Barriers between the kernels of the ranks of one host. Include <nccl_device.h> instead. */
#pragma once

#include <tutti_compat/memory_order.h>
#include <tutti_compat/nccl_coops.h>
#include <tutti_compat/nccl_pointers.h>
#include <tutti_compat/nccl_teams.h>

/* Each rank has a row of counters, in which counter i says how often rank i has arrived. They only grow, and
 * carry over from kernel to kernel. The first thread acts for the rest, and always releases and acquires. */
template <class Coop>
class ncclLsaBarrierSession {
 public:
  ncclLsaBarrierSession(Coop, const ncclDevComm& comm, ncclTeam team, ncclLsaBarrierHandle handle,
                        uint32_t index, bool multimem = false, ncclMultimemHandle = {})
      : row_(comm.resourceWindow,
             ncclGetResourceBufferOffset(handle.bufHandle) + index * TUTTI_NCCL_BARRIER_BYTES(team.nRanks)),
        team_(team) {
    if (multimem) tutti_compat::refuse_multimem();
    if (index >= static_cast<uint32_t>(handle.nBarriers))
      tutti_compat::trap_with(
          "there is no barrier %u, since ncclDevCommCreate was asked for %d; raise their count in its "
          "requirements",
          index, handle.nBarriers);
  }
  ncclLsaBarrierSession(Coop coop, const ncclDevComm& comm, ncclTeamTagLsa, uint32_t index,
                        bool multimem = false)
      : ncclLsaBarrierSession(coop, comm, ncclTeamLsa(comm), comm.lsaBarrier, index, multimem) {}
  ncclLsaBarrierSession(const ncclLsaBarrierSession&) = delete;
  ncclLsaBarrierSession& operator=(const ncclLsaBarrierSession&) = delete;

  void arrive(Coop coop, cuda::memory_order) {
    coop.sync();
    if (coop.thread_rank() != 0) return;
    const uint64_t count = arrivals() + 1;
    for (int peer = 0; peer < team_.nRanks; ++peer)
      __atomic_store_n(row_.peerPtr(team_, peer) + team_.rank, count, __ATOMIC_RELEASE);
  }

  void wait(Coop coop, cuda::memory_order) {
    if (coop.thread_rank() == 0)
      for (int peer = 0; peer < team_.nRanks; ++peer) await(peer);
    coop.sync();
  }

  void sync(Coop coop, cuda::memory_order order) {
    arrive(coop, order);
    wait(coop, order);
  }

 private:
  uint64_t arrivals() const { return __atomic_load_n(row_.localPtr() + team_.rank, __ATOMIC_RELAXED); }

  void await(int peer) const {
    const uint64_t* const counter = row_.localPtr() + peer;
    const ncclWindow_vidmem& window = *row_.window;
    tutti_nccl_wait wait = {counter, arrivals(), window.lsaRank + (peer - team_.rank) * team_.stride, 0, 0};
    while (__atomic_load_n(wait.counter, __ATOMIC_ACQUIRE) < wait.least) {
      tutti_compat::pause();
      if (const char* const failure = window.inspect(window.context, &wait)) tutti_compat::trap(failure);
    }
  }

  ncclSymPtr<uint64_t> row_;
  ncclTeam team_;
};
