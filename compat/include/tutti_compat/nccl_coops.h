/* The sets of a block's threads that make a call together. Include <nccl_device.h> instead. */
#pragma once

#include <stdint.h>

namespace tutti_compat {

#ifdef __HIPCC__
using CoopMask = uint64_t;
#else
using CoopMask = uint32_t;
#endif
constexpr int kCoopLanes = 8 * sizeof(CoopMask);

inline int coop_thread() {
  return static_cast<int>(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
}

}  // namespace tutti_compat

struct ncclCoopCta {
  int thread_rank() const { return tutti_compat::coop_thread(); }
  int size() const { return static_cast<int>(blockDim.x * blockDim.y * blockDim.z); }
  int num_threads() const { return size(); }
  void sync() const { __syncthreads(); }
};

template <int kThreads>
struct ncclCoopTile {
  static_assert(kThreads > 0 && tutti_compat::kCoopLanes % kThreads == 0,
                "a tile is a power of two of a warp's threads");

  int thread_rank() const { return tutti_compat::coop_thread() % kThreads; }
  constexpr int size() const { return kThreads; }
  constexpr int num_threads() const { return kThreads; }
  tutti_compat::CoopMask laneMask() const {
    using tutti_compat::kCoopLanes;
    return ~tutti_compat::CoopMask() >> (kCoopLanes - kThreads)
                                            << (tutti_compat::coop_thread() % kCoopLanes - thread_rank());
  }
  void sync() const {
    if (kThreads > 1) __syncwarp(laneMask());
  }
};

using ncclCoopThread = ncclCoopTile<1>;
using ncclCoopWarp = ncclCoopTile<tutti_compat::kCoopLanes>;

struct ncclCoopLanes {
  constexpr ncclCoopLanes(tutti_compat::CoopMask lanes = ~tutti_compat::CoopMask()) : lmask(lanes) {}

  int thread_rank() const {
    const int lane = tutti_compat::coop_thread() % tutti_compat::kCoopLanes;
    return __builtin_popcountll(lmask & ((1ULL << lane) - 1));
  }
  int size() const { return __builtin_popcountll(lmask); }
  int num_threads() const { return size(); }
  void sync() const { __syncwarp(lmask); }

  tutti_compat::CoopMask lmask;
};
