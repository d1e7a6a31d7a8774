#include "exit_status.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace tutti::python {
namespace {

std::atomic<pid_t> failed_process{0};

}  // namespace

// Python's exit handlers cannot change the status. glibc lets one of its own call `exit` again, and still
// runs the others.
void fail_at_exit() {
  const auto replace_success = [](int status, void* /*argument*/) {
    if (status == EXIT_SUCCESS && has_failed_process())
      std::exit(EXIT_FAILURE);  // NOLINT(concurrency-mt-unsafe)
  };
  if (failed_process.exchange(getpid(), std::memory_order_acq_rel) == 0) on_exit(replace_success, nullptr);
}

bool has_failed_process() { return failed_process.load(std::memory_order_acquire) == getpid(); }

}  // namespace tutti::python
