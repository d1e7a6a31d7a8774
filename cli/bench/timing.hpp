// How `tutti bench` and `tutti tune` time and verify a call. All functions are collective.
#pragma once

#include <tutti/tutti.hpp>

#include "base/settings.hpp"
#include "cli/bench/workload.hpp"

namespace tutti::cli {

// On this rank. The input is rewritten before each call and the output read after it, outside the time.
template <class Call>
double mean_microseconds(const Communicator& comm, Workload& data, int warmup, int iterations, Call call) {
  core::Seconds total{};
  for (int iteration = -warmup; iteration < iterations; ++iteration) {
    data.write_input();
    // Otherwise a rank's time would include its peers' writing.
    comm.barrier();
    const auto start = core::Clock::now();
    call();
    if (iteration >= 0) total += core::Clock::now() - start;
    data.read_output();
  }
  return total.count() * 1e6 / iterations;
}

// The same for a blocking call that sums, for callers that are not compiled with optimisation.
double time_task(const Communicator& comm, const Task& task, Workload& data, int warmup, int iterations);

// On all ranks together.
template <class Data, class Call>
std::uint64_t count_wrong(const Communicator& comm, Data& data, int calls, Call call) {
  std::uint64_t wrong = 0;
  for (int repeat = 0; repeat < calls; ++repeat) {
    data.spoil_output();
    data.write_input();
    call();
    wrong += data.count_wrong();
  }
  comm.all_reduce(std::span(&wrong, 1));
  return wrong;
}

}  // namespace tutti::cli
