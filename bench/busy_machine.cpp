// Times steps of computing and a short all-reduce beside an MPI library, while others want the processors.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "base/text.hpp"
#include "mpi_job.hpp"
#include "usage.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr std::array kSteps{5us, 50us, 500us};
// Many time slices long.
constexpr auto kTurn = 100ms;
constexpr int kTurns = 3;

// The ranks of one job, in both libraries.
class Job {
 public:
  Job(const tutti::Communicator& world, int jobs) : own_(join(world, jobs, mpi_)) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { MPI_Comm_free(&mpi_); }

  int rank() const { return own_.rank(); }
  int size() const { return own_.size(); }
  double sum(double value, bool on_mpi) const {
    if (on_mpi)
      MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, mpi_);
    else
      own_.all_reduce(std::span(&value, 1));
    return value;
  }

 private:
  // Not a split, since a job must not know of the other.
  static tutti::Communicator join(const tutti::Communicator& world, int jobs, MPI_Comm& mpi) {
    const int ranks = world.size() / jobs;
    MPI_Comm_split(MPI_COMM_WORLD, world.rank() / ranks, 0, &mpi);
    tutti::Id id = tutti::create_id();
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, mpi);
    return {id, world.rank() % ranks, ranks};
  }

  MPI_Comm mpi_ = MPI_COMM_NULL;
  tutti::Communicator own_;
};

struct Tally {
  double mean() const { return time.count() / steps; }

  Microseconds time{};
  double steps = 0;
};

// The ranks compute in turn. Rank 0 ends the run by making the sum negative.
void take_turn(const Job& job, bool on_mpi, Clock::duration work, Tally& tally) {
  constexpr double kEnd = -1e15;
  MPI_Barrier(MPI_COMM_WORLD);
  const auto start = Clock::now();
  for (int step = 0;; ++step) {
    if (step % job.size() == job.rank())
      for (const auto until = Clock::now() + work; Clock::now() < until;) continue;
    const bool ends = job.rank() == 0 && Clock::now() - start > kTurn;
    const double sum = job.sum(step + job.rank() + (ends ? kEnd : 0), on_mpi);
    if (sum - (sum < 0 ? kEnd : 0) != job.size() * (step + (job.size() - 1) / 2.0))
      throw std::runtime_error("a result is wrong");
    ++tally.steps;
    if (sum < 0) break;
  }
  tally.time += Clock::now() - start;
}

void compare(const tutti::Communicator& world, const Job& job, int hogs) {
  // It may run wherever its rank may.
  std::jthread hog;
  if (world.rank() < hogs)
    hog = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) continue;
    });
  for (const auto work : kSteps) {
    Tally mpi;
    Tally own;
    for (int turn = 0; turn < kTurns; ++turn) {
      take_turn(job, true, work, mpi);
      take_turn(job, false, work, own);
    }
    std::array means{mpi.mean() / world.size(), own.mean() / world.size()};
    world.all_reduce(means);
    if (world.rank() == 0)
      fmt::print("{:>5}{:>9}{:>11.1f}{:>11.1f}{:>11.2f}\n", hogs, work.count(), means[0], means[1],
                 means[0] / means[1]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (tutti::bench::helps(
          argc, argv,
          "Times steps in which one rank computes and all sum 8 bytes, beside MPI. The ranks form "
          "the given number of jobs,\nand run beside each of the given numbers of busy threads. "
          "bench/busy-machine runs all cases.\n"
          "Example: mpirun -np 2 busy_machine 1 0 1 2"))
    return 0;
  return tutti::bench::run_under_mpi(argc, argv, [&](const tutti::Communicator& world) {
    const auto number = [&](int index, int least) {
      const auto value = index < argc ? tutti::core::parse_integer(argv[index]).value_or(-1) : -1;
      if (value < least || value > world.size())
        throw std::runtime_error("give the number of jobs and the numbers of hogs, none above that of ranks");
      return static_cast<int>(value);
    };
    const int jobs = number(1, 1);
    if (world.size() % jobs != 0) throw std::runtime_error("the jobs must have equal numbers of ranks");
    const Job job(world, jobs);
    if (world.rank() == 0)
      fmt::print("{:>5}{:>9}{:>11}{:>11}{:>11}\n", "hogs", "step_us", "mpi_us", "tutti_us", "mpi/tutti");
    for (int index = 2; index < std::max(argc, 3); ++index) compare(world, job, number(index, 0));
  });
}
