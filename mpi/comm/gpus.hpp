#pragma once

namespace tutti::mpi {

// Whether this process may pass MPI the memory of a GPU, now or later.
bool may_use_gpu_buffers();

}  // namespace tutti::mpi
