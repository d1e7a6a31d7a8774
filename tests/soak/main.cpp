// soak FAULTS [FIRST_SEED [JOBS_AT_ONCE]]
#include <fmt/core.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/text.hpp"
#include "soak/trial.hpp"
#include "support/namespaces.hpp"

namespace tutti::test {
namespace {

constexpr unsigned kSecondsUntilHang = 60;

struct Totals {
  std::atomic<int> taken;
  std::array<std::atomic<int>, Trial::kFaultNames.size()> by_fault;
  std::atomic<int> at_start_up;
  std::atomic<int> hung;
  std::atomic<int> failed;
  std::atomic<int> left_processes;
};

void attempt(const Trial& trial, Totals& totals) {
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(kSecondsUntilHang);
    try {
      trial.run();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    _exit(std::fflush(nullptr) != 0 || testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  const bool has_hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
  // Orphans come to this process.
  const bool has_left_processes = waitpid(-1, nullptr, WNOHANG) != -1;
  if (has_left_processes) eventually([] { return waitpid(-1, nullptr, WNOHANG) == -1; }, 5s);

  ++totals.by_fault[static_cast<std::size_t>(trial.fault)];
  totals.at_start_up += trial.at_start_up ? 1 : 0;
  if (status == 0 && !has_left_processes) return;
  ++(has_hung ? totals.hung : status != 0 ? totals.failed : totals.left_processes);
  fmt::print("{}: {}\n", has_hung ? "HUNG" : "FAILED", trial.describe());
}

int soak(int faults, std::uint64_t first_seed, int workers) {
  const bool may_cut = may_enter_namespaces(CLONE_NEWNET);
  if (!may_cut) fmt::print("this user may not create network namespaces, so no link is cut\n");
  const auto start = Clock::now();
  const Shared<Totals> totals;
  in_children(workers, [&](int) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (int number = totals->taken++; number < faults; number = totals->taken++)
      attempt({first_seed + number, may_cut}, *totals);
  });

  int done = 0;
  for (std::size_t fault = 0; fault < Trial::kFaultNames.size(); ++fault) {
    fmt::print("{:>8} {}\n", Trial::kFaultNames[fault], totals->by_fault[fault].load());
    done += totals->by_fault[fault];
  }
  fmt::print(
      "{} faults, {} of them during start-up, in {} s: {} hung, {} failed a check, {} left a process\n", done,
      totals->at_start_up.load(), (Clock::now() - start) / 1s, totals->hung.load(), totals->failed.load(),
      totals->left_processes.load());
  return done == faults && totals->hung + totals->failed + totals->left_processes == 0 ? 0 : 1;
}

}  // namespace
}  // namespace tutti::test

int main(int argc, char** argv) try {
  const auto number = [&](int place, int fallback) {
    return static_cast<int>(place < argc ? tutti::core::parse_integer(argv[place]).value_or(-1) : fallback);
  };
  if (number(1, 0) > 0 && number(2, 1) >= 0 && number(3, 3) > 0)
    return tutti::test::soak(number(1, 0), number(2, 1), number(3, 3));
  static_cast<void>(
      std::fputs("usage: soak FAULTS [FIRST_SEED [JOBS_AT_ONCE]]\nExample: soak 1000\n", stderr));
  return 2;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "soak: %s\n", error.what()));
  return 1;
}
