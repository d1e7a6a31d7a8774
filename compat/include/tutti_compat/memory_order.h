/* Kernels run on the CPU, so its memory orders are theirs. */
#pragma once

#include <atomic>

namespace cuda {

using memory_order = std::memory_order;
using std::memory_order_acq_rel;
using std::memory_order_acquire;
using std::memory_order_consume;
using std::memory_order_relaxed;
using std::memory_order_release;
using std::memory_order_seq_cst;

}  // namespace cuda
