#pragma once

#include "cuda/feed.hpp"

namespace tutti::core::cuda {

// Frees what is no longer needed when it ends, if what is being destroyed has used a GPU. That would wait for
// all kernels, and one that runs on may need a later call of this thread, so then a later sweep does it.
class Sweeper {
 public:
  explicit Sweeper(bool is_needed) : is_needed_(is_needed) {}
  Sweeper(const Sweeper&) = delete;
  Sweeper& operator=(const Sweeper&) = delete;
  ~Sweeper() {  // NOLINT(bugprone-exception-escape): the table of feeds exists by now.
    if (is_needed_ && wait_until([] { return !Feed::is_any_running(); }, kTimeToEnd)) Gpu::sweep_all();
  }

 private:
  // For the kernels of calls that have just failed.
  static constexpr Seconds kTimeToEnd{0.1};

  bool is_needed_;
};

}  // namespace tutti::core::cuda
