#include "cli/bench/timing.hpp"

#include "cli/bench/issue.hpp"

namespace tutti::cli {

double time_task(const Communicator& comm, const Task& task, Workload& data, int warmup, int iterations) {
  return mean_microseconds(comm, data, warmup, iterations, [&] { issue(comm.get(), task, data, TUTTI_SUM); });
}

}  // namespace tutti::cli
