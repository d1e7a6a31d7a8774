// Runs the GPU kernels' own bodies on the processor.
#pragma once

#include <string_view>

#include "cuda/kernels/jobs.hpp"

namespace tutti::test {

struct Grid {
  unsigned blocks;
  unsigned threads;
};

// `job` is of the type that the kernel's name calls for. Blocks run last to first, since a GPU keeps no
// order.
void simulate(std::string_view kernel, const void* job, Grid grid);

}  // namespace tutti::test
