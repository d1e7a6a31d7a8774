// Counts the instructions of short calls on two ranks, by single-stepping one of them. Its peer is always
// ahead, so it never waits, and the count is the same in every run on any load.
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <tutti/tutti.hpp>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "cli/bench/issue.hpp"
#include "usage.hpp"

namespace {

using namespace tutti;
using core::Collective;

constexpr std::array kCollectives{Collective::all_reduce, Collective::reduce_scatter, Collective::all_gather,
                                  Collective::all_to_all, Collective::broadcast};
// The first call builds its plan, and now and then one looks after the communicator's health.
constexpr int kRepeats = 9;

// The tracer counts from one stop to the next.
template <class Call>
void between_stops(bool is_traced, Call call) {
  if (is_traced) kill(getpid(), SIGSTOP);
  call();
  if (is_traced) kill(getpid(), SIGSTOP);
}

void make_calls(const Id& id, int rank) {
  setenv("TUTTI_WAIT", "awake", 1);
  const Communicator comm(id, rank, 2);
  between_stops(rank == 0, [] {});
  between_stops(rank == 0, [] {});
  for (const Collective collective : kCollectives) {
    cli::Task task{.collective = collective, .ranks = 2};
    task.count = 2 / task.blocks();
    std::array<std::array<std::byte, core::kCacheLine>, 2> buffers{};
    cli::Workload data(task, rank, buffers[0].data(), buffers[1].data());
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      data.write_input();
      between_stops(rank == 0 && repeat != 0, [&] { cli::issue(comm.get(), task, data, TUTTI_SUM); });
      if (data.count_wrong() != 0) throw std::runtime_error("a result is wrong");
    }
  }
  comm.barrier();
}

pid_t start_rank(const Id& id, int rank) {
  const pid_t pid = fork();
  if (pid < 0) throw std::runtime_error("cannot fork");
  if (pid > 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (rank == 0 && ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0)
      throw std::runtime_error("ptrace is not allowed here");
    make_calls(id, rank);
    _exit(0);
  } catch (const std::exception& error) {
    fmt::print(stderr, "instructions: {}\n", error.what());
    _exit(1);
  }
}

int next_stop(pid_t pid) {
  int status = 0;
  if (waitpid(pid, &status, 0) != pid || !WIFSTOPPED(status)) throw std::runtime_error("a rank has failed");
  return WSTOPSIG(status);
}

int count_steps(pid_t pid) {
  int steps = 0;
  for (next_stop(pid); ptrace(PTRACE_SINGLESTEP, pid, nullptr, nullptr) == 0 && next_stop(pid) == SIGTRAP;)
    ++steps;
  ptrace(PTRACE_CONT, pid, nullptr, nullptr);
  return steps;
}

}  // namespace

int main(int argc, char** argv) try {
  if (tutti::bench::helps(argc, argv,
                          "Counts the instructions of short calls, and fails above the given "
                          "limit.\nExample: instructions 1200"))
    return 0;
  const std::int64_t limit = argc > 1 ? core::parse_integer(argv[1]).value_or(0) : INT_MAX;
  if (argc > 2 || limit < 1)
    throw std::runtime_error("the only argument is a number of instructions, such as 1200");
  const Id id = create_id();
  const std::array ranks{start_rank(id, 0), start_rank(id, 1)};
  // The first pair of stops still binds its symbols.
  count_steps(ranks[0]);
  const int for_stopping = count_steps(ranks[0]);
  int most = 0;
  fmt::print("instructions for 8 bytes on 2 ranks\n");
  for (const Collective collective : kCollectives) {
    int least = INT_MAX;
    for (int repeat = 1; repeat < kRepeats; ++repeat)
      least = std::min(least, count_steps(ranks[0]) - for_stopping);
    fmt::print("{:<15}{:>6}\n", core::meaning_of(collective).name, least);
    most = std::max(most, least);
  }
  for (const pid_t rank : ranks)
    if (int status = 0; waitpid(rank, &status, 0) != rank || status != 0)
      throw std::runtime_error("a rank has failed");
  if (most > limit) throw std::runtime_error(fmt::format("a call takes more than the limit of {}", limit));
} catch (const std::exception& error) {
  std::fprintf(stderr, "instructions: %s\n", error.what());
  return 1;
}
