// Times ncclAllReduce and a stream synchronise, on memory from cudaMalloc, beside the native call.
#include <fmt/core.h>
#include <nccl.h>

#include "timed_call.hpp"
#include "usage.hpp"

namespace {

using namespace tutti;
using TimedCall = bench::TimedCall<>;

void require_success(int code) {
  if (code != 0) throw std::runtime_error(ncclGetLastError(nullptr));
}

void compare_all(std::span<const std::size_t> sizes) {
  const auto comm = Communicator::from_env();
  ncclUniqueId id;
  require_success(ncclGetUniqueId(&id));
  check(tutti_broadcast(comm.get(), &id, &id, sizeof id, TUTTI_U8, 0));
  ncclComm_t nccl = nullptr;
  cudaStream_t stream = nullptr;
  std::array<std::byte*, 2> device{};
  require_success(ncclCommInitRank(&nccl, comm.size(), id, comm.rank()));
  require_success(cudaStreamCreate(&stream));
  for (std::byte*& memory : device) require_success(cudaMalloc(&memory, sizes.back()));
  bench::Buffer in(sizes.back());
  bench::Buffer out(sizes.back());

  if (comm.rank() == 0)
    fmt::print("{:>10}{:>11}{:>11}{:>11}{:>11}\n", "bytes", "native_us", "nccl_us", "more_us", "ratio");
  for (const std::size_t bytes : sizes) {
    const cli::Task task{
        .collective = core::Collective::all_reduce, .ranks = comm.size(), .count = bytes / sizeof(float)};
    cli::Workload on_host(task, comm.rank(), in.data(), out.data());
    cli::Workload on_device(task, comm.rank(), device[0], device[1]);
    TimedCall native(comm, on_host, [&] { cli::issue(comm.get(), task, on_host, TUTTI_SUM); });
    TimedCall layered(comm, on_device, [&] {
      require_success(
          ncclAllReduce(on_device.in(), on_device.out(), task.count, ncclFloat, ncclSum, nccl, stream));
      require_success(cudaStreamSynchronize(stream));
    });
    TimedCall::take_turns({&native, &layered});
    const double base = native.median_microseconds();
    const double time = layered.median_microseconds();
    if (comm.rank() == 0)
      fmt::print("{:>10}{:>11.2f}{:>11.2f}{:>11.2f}{:>11.2f}\n", bytes, base, time, time - base, time / base);
  }
  require_success(ncclCommDestroy(nccl));
}

}  // namespace

int main(int argc, char** argv) try {
  if (tutti::bench::helps(argc, argv,
                          "Times an all-reduce through NCCL's interface, up to the given size.\nExample: "
                          "tutti run -n 2 -- through_nccl 16M"))
    return 0;
  compare_all(bench::sizes_wanted(argc, argv));
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "through_nccl: %s\n", error.what()));
  return 1;
}
