// Times Tutti beside an MPI library.
#include <fmt/core.h>

#include <cmath>

#include "mpi_job.hpp"
#include "timed_call.hpp"
#include "usage.hpp"

namespace {

using namespace tutti;
using TimedCall = bench::TimedCall<>;
using core::Collective;

constexpr std::array kCollectives{Collective::all_reduce, Collective::reduce_scatter, Collective::all_gather,
                                  Collective::all_to_all, Collective::broadcast};

void call_mpi(const cli::Task& task, const cli::Workload& data) {
  const auto count = static_cast<int>(task.count);
  switch (task.collective) {
    case Collective::all_reduce:
      MPI_Allreduce(data.in(), data.out(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      break;
    case Collective::reduce_scatter:
      MPI_Reduce_scatter_block(data.in(), data.out(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      break;
    case Collective::all_gather:
      MPI_Allgather(data.in(), count, MPI_FLOAT, data.out(), count, MPI_FLOAT, MPI_COMM_WORLD);
      break;
    case Collective::all_to_all:
      MPI_Alltoall(data.in(), count, MPI_FLOAT, data.out(), count, MPI_FLOAT, MPI_COMM_WORLD);
      break;
    default: MPI_Bcast(data.out(), count, MPI_FLOAT, task.root, MPI_COMM_WORLD);
  }
}

// Returns how many times faster Tutti is.
double compare(const Communicator& comm, Collective collective, std::size_t bytes, std::byte* in,
               std::byte* out) {
  cli::Task task{.collective = collective, .ranks = comm.size()};
  task.count = std::max<std::size_t>(1, bytes / sizeof(float) / task.blocks());
  cli::Workload data(task, comm.rank(), in, collective == Collective::broadcast ? in : out);
  TimedCall mpi(comm, data, [&] { call_mpi(task, data); });
  TimedCall own(comm, data, [&] { cli::issue(comm.get(), task, data, TUTTI_SUM); });
  TimedCall::take_turns({&mpi, &own});
  const double ratio = mpi.median_microseconds() / own.median_microseconds();
  if (comm.rank() == 0)
    fmt::print("{:<15}{:>10}{:>11.3f}{:>11.3f}{:>11.2f}\n", core::meaning_of(collective).name, task.bytes(),
               mpi.median_microseconds(), own.median_microseconds(), ratio);
  return ratio;
}

struct Choices {
  std::vector<Collective> collectives;
  bool is_shareable = false;
};

// Takes the words from the end of the arguments.
Choices choices_in(int& argc, char** argv) {
  Choices choices;
  for (; argc > 1; --argc) {
    const std::string_view word = argv[argc - 1];
    const auto collective = core::find_collective(word);
    if (word == "shareable")
      choices.is_shareable = true;
    else if (collective && std::ranges::count(kCollectives, *collective) != 0)
      choices.collectives.insert(choices.collectives.begin(), *collective);
    else
      break;
  }
  if (choices.collectives.empty()) choices.collectives.assign(kCollectives.begin(), kCollectives.end());
  return choices;
}

std::size_t offset_wanted(int argc, char** argv) {
  const std::size_t offset = argc < 3 ? 0 : core::parse_bytes(argv[2]).value_or(core::kPage);
  if (argc > 3 || offset >= core::kPage || offset % sizeof(float) != 0)
    throw std::runtime_error(
        "after the size come only an offset, which is a multiple of 4 below 4096, and the words that --help "
        "lists");
  return offset;
}

void compare_all(const Communicator& comm, std::span<const std::size_t> sizes, std::size_t offset,
                 const Choices& choices) {
  const std::size_t bytes_each = core::round_up(offset + sizes.back(), core::kHugePage);
  bench::Buffer plain(choices.is_shareable ? 0 : 2 * bytes_each);
  const auto shareable =
      choices.is_shareable ? std::optional<SharedArray<std::byte>>(2 * bytes_each) : std::nullopt;
  std::byte* const in = (shareable ? shareable->data() : plain.data()) + offset;
  if (comm.rank() == 0)
    fmt::print("{:<15}{:>10}{:>11}{:>11}{:>11}\n", "operation", "bytes", "mpi_us", "tutti_us", "mpi/tutti");
  for (const Collective collective : choices.collectives) {
    double log_sum = 0;
    for (const std::size_t bytes : sizes)
      log_sum += std::log(compare(comm, collective, bytes, in, in + bytes_each));
    if (comm.rank() == 0)
      fmt::print("{:<15}{:>32}{:>11.2f}\n", core::meaning_of(collective).name, "geometric mean",
                 std::exp(log_sum / static_cast<double>(sizes.size())));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (tutti::bench::helps(
          argc, argv,
          "Times five collectives beside MPI, up to the given size, with buffers at the "
          "given offset in a page.\nThe names of some of them may follow, and `shareable` for buffers from "
          "tutti_mem_alloc.\n"
          "Example: mpirun -np 2 versus_mpi 16M 16 all_gather shareable"))
    return 0;
  return bench::run_under_mpi(argc, argv, [&](const Communicator& comm) {
    const Choices choices = choices_in(argc, argv);
    compare_all(comm, bench::sizes_wanted(std::min(argc, 2), argv), offset_wanted(argc, argv), choices);
  });
}
