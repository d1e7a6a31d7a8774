// The kernels that the library looks up by name. __grid_constant__ lets them index their parameter where it
// lies.
#include "cuda/kernels/reduce.hpp"
#include "cuda/kernels/rows.hpp"

using namespace tutti::core;
using namespace tutti::core::cuda;

#define TUTTI_ENTRY(name, Job, body)                                                                     \
  extern "C" __global__ void __launch_bounds__(kThreadsPerBlock) name(const __grid_constant__ Job job) { \
    __shared__ int shared[kSharedWords];                                                                 \
    body(job, Block{blockIdx.x, gridDim.x, blockDim.x, shared});                                         \
  }

TUTTI_FOR_EACH_KERNEL(TUTTI_ENTRY)
