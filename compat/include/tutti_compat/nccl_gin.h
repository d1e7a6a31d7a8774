/* Kernels on the CPU cannot reach the network. Those that would still compile, since programs choose among
 * their kernels when they run. Include <nccl_device.h> instead. */
#pragma once

#include <tutti_compat/nccl_barriers.h>

namespace tutti_compat {

[[noreturn]] inline void refuse_gin() {
  trap("there is no GIN on the CPU; use ncclSend and ncclRecv where ginType is NCCL_GIN_TYPE_NONE");
}

}  // namespace tutti_compat

enum class ncclGinFenceLevel { Relaxed };
struct ncclGinDescriptorSmem {};
struct ncclGin_None {};
struct ncclGin_SignalInc {
  ncclGinSignal_t signal;
};
struct ncclGin_SignalAdd {
  ncclGinSignal_t signal;
  uint64_t value;
};
struct ncclGin_CounterInc {
  ncclGinCounter_t counter;
};
struct ncclGin_DescriptorSmem {
  ncclGinDescriptorSmem* descriptor;
};

struct ncclGin {
  ncclGin(const ncclDevComm& of, int /*context*/) : comm(of) {}

#define TUTTI_NCCL_GIN_CALL(result, name)  \
  template <class... Arguments>            \
  result name(const Arguments&...) const { \
    tutti_compat::refuse_gin();            \
  }
  TUTTI_NCCL_GIN_CALL(void, put)
  TUTTI_NCCL_GIN_CALL(void, putValue)
  TUTTI_NCCL_GIN_CALL(void, get)
  TUTTI_NCCL_GIN_CALL(void, flush)
  TUTTI_NCCL_GIN_CALL(void, signal)
  TUTTI_NCCL_GIN_CALL(uint64_t, readSignal)
  TUTTI_NCCL_GIN_CALL(void, waitSignal)
  TUTTI_NCCL_GIN_CALL(void, resetSignal)
  TUTTI_NCCL_GIN_CALL(uint64_t*, getSignalShadowPtr)
  TUTTI_NCCL_GIN_CALL(void, increaseSignalShadow)
  TUTTI_NCCL_GIN_CALL(void, waitSignalMeetShadow)
  TUTTI_NCCL_GIN_CALL(void, waitSignalFollowShadow)
  TUTTI_NCCL_GIN_CALL(uint64_t, readCounter)
  TUTTI_NCCL_GIN_CALL(void, waitCounter)
  TUTTI_NCCL_GIN_CALL(void, resetCounter)
#undef TUTTI_NCCL_GIN_CALL

  const ncclDevComm& comm;
};

template <class Coop>
struct ncclGinBarrierSession {
  template <class... Arguments>
  ncclGinBarrierSession(Coop, ncclGin, const Arguments&...) {}

  void sync(Coop, cuda::memory_order, ncclGinFenceLevel) { tutti_compat::refuse_gin(); }
};

/* It works where it need not leave the LSA team. */
template <class Coop>
class ncclBarrierSession {
 public:
  ncclBarrierSession(Coop coop, ncclTeam inner, ncclTeam outer, ncclGin gin, ncclLsaBarrierHandle handle,
                     ncclGinBarrierHandle, uint32_t index, bool multimem = false, ncclMultimemHandle = {})
      : inner_(coop, gin.comm, inner, handle, index, multimem), outer_(coop, gin) {
    if (outer.nRanks > 1) tutti_compat::refuse_gin();
  }
  ncclBarrierSession(Coop coop, ncclTeamTagWorld, ncclGin gin, uint32_t index, bool multimem = false)
      : ncclBarrierSession(coop, ncclTeamLsa(gin.comm), ncclTeamRail(gin.comm), gin,
                           gin.comm.hybridLsaBarrier, {}, index, multimem) {}
  ncclBarrierSession(Coop coop, ncclTeamTagLsa, const ncclDevComm& comm, uint32_t index,
                     bool multimem = false)
      : ncclBarrierSession(coop, ncclTeamLsa(comm), {1, 0, 1}, {comm, 0}, comm.hybridLsaBarrier, {}, index,
                           multimem) {}
  ncclBarrierSession(Coop coop, ncclTeamTagRail, ncclGin gin, uint32_t index)
      : ncclBarrierSession(coop, ncclTeamTagLsa(), gin.comm, index) {
    tutti_compat::refuse_gin();
  }

  ncclLsaBarrierSession<Coop>& lsaBarrier() { return inner_; }
  ncclGinBarrierSession<Coop>& ginBarrier() { return outer_; }
  void sync(Coop coop, cuda::memory_order order, ncclGinFenceLevel) { inner_.sync(coop, order); }

 private:
  ncclLsaBarrierSession<Coop> inner_;
  ncclGinBarrierSession<Coop> outer_;
};
