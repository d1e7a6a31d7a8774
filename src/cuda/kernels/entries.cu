// The kernels that the library looks up by name. __grid_constant__ lets them index their parameter where it
// lies.
#include "cuda/kernels/interpreter.hpp"
#include "cuda/kernels/rows.hpp"

using namespace tutti::core;
using namespace tutti::core::cuda;

#define TUTTI_ENTRY(name, Job, body)                                                                     \
  extern "C" __global__ void __launch_bounds__(kThreadsPerBlock) name(const __grid_constant__ Job job) { \
    __shared__ int shared[kSharedWords];                                                                 \
    body(job, Block{blockIdx.x, gridDim.x, blockDim.x, shared});                                         \
  }

TUTTI_FOR_EACH_KERNEL(TUTTI_ENTRY)

// Two blocks fit a multiprocessor, which the host counts on when it sizes the grid.
extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2) run(const __grid_constant__ RunJob job) {
  __shared__ Page page;
  Interpreter interpreter(job, Block{blockIdx.x, gridDim.x, blockDim.x, nullptr}, page);
  for (;;) {
    const Interpreter::Pause pause = interpreter.resume();
    if (pause == Interpreter::Pause::ended) return;
    if (pause == Interpreter::Pause::trapped) __trap();
  }
}
