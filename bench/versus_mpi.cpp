// Times Tutti and an MPI library in the same processes, batch by batch in turn, so that both meet the
// same machine. A timed iteration writes the input, calls, and reads the output.
#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <tutti/tutti.hpp>

#include "base/text.hpp"
#include "measure/issue.hpp"

namespace {

using namespace tutti;
using core::Collective;
using core::kKiB;
using core::kMiB;

constexpr std::array kSizes{std::size_t{8}, kKiB, 8 * kKiB, 64 * kKiB, kMiB, 16 * kMiB, 64 * kMiB};
constexpr std::array kCollectives{Collective::all_reduce, Collective::reduce_scatter, Collective::all_gather,
                                  Collective::all_to_all, Collective::broadcast};
constexpr int kBatches = 7;
constexpr double kBatchSeconds = 0.008;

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

class Contender {
 public:
  Contender(cli::Workload& data, std::function<void()> call) : data_(data), call_(std::move(call)) {
    data_.spoil_output();
    seconds_per_iteration();
    if (data_.count_wrong() != 0) throw std::runtime_error("a result is wrong");
    while (seconds_per_iteration() * iterations_ < kBatchSeconds) iterations_ *= 2;
  }

  void time_batch() { times_.push_back(seconds_per_iteration()); }

  double median_microseconds() {
    std::ranges::sort(times_);
    return times_[times_.size() / 2] * 1e6;
  }

 private:
  // On the slowest rank.
  double seconds_per_iteration() {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int iteration = 0; iteration < iterations_; ++iteration) {
      data_.write_input();
      call_();
      data_.read_output();
    }
    double seconds = (MPI_Wtime() - start) / iterations_;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
  }

  cli::Workload& data_;
  std::function<void()> call_;
  int iterations_ = 1;
  std::vector<double> times_;
};

// Returns how many times faster Tutti is.
double compare(const Communicator& comm, Collective collective, std::size_t bytes, std::byte* in,
               std::byte* out) {
  cli::Task task{.collective = collective, .ranks = comm.size()};
  task.count = std::max<std::size_t>(1, bytes / sizeof(float) / task.blocks());
  cli::Workload data(task, comm.rank(), in, collective == Collective::broadcast ? in : out);
  Contender mpi(data, [&] { call_mpi(task, data); });
  Contender own(data, [&] { cli::issue(comm.get(), task, data, TUTTI_SUM); });
  for (int batch = 0; batch < kBatches; ++batch) {
    mpi.time_batch();
    own.time_batch();
  }
  const double ratio = mpi.median_microseconds() / own.median_microseconds();
  if (comm.rank() == 0)
    fmt::print("{:<15}{:>10}{:>11.2f}{:>11.2f}{:>11.2f}\n", core::meaning_of(collective).name, task.bytes(),
               mpi.median_microseconds(), own.median_microseconds(), ratio);
  return ratio;
}

void compare_all(std::size_t largest) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Id id = create_id();
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  const Communicator comm(id, rank, ranks);

  struct alignas(core::kPage) Page {
    std::array<std::byte, core::kPage> bytes;
  };
  std::vector<Page> in(std::min(largest, kSizes.back()) / core::kPage + 1);
  std::vector<Page> out(in.size());
  if (rank == 0)
    fmt::print("{:<15}{:>10}{:>11}{:>11}{:>11}\n", "operation", "bytes", "mpi_us", "tutti_us", "mpi/tutti");
  for (const Collective collective : kCollectives) {
    double log_sum = 0;
    int sizes = 0;
    for (; sizes < std::ssize(kSizes) && kSizes[sizes] <= largest; ++sizes)
      log_sum += std::log(compare(comm, collective, kSizes[sizes], reinterpret_cast<std::byte*>(in.data()),
                                  reinterpret_cast<std::byte*>(out.data())));
    if (rank == 0)
      fmt::print("{:<15}{:>32}{:>11.2f}\n", core::meaning_of(collective).name, "geometric mean",
                 std::exp(log_sum / sizes));
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    const std::size_t largest = argc == 1 ? kSizes.back() : core::parse_bytes(argv[1]).value_or(0);
    if (argc > 2 || largest < kSizes.front())
      throw std::runtime_error("usage: mpirun -np N versus_mpi [LARGEST_SIZE, such as 16M]");
    compare_all(largest);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "versus_mpi: %s\n", error.what()));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
