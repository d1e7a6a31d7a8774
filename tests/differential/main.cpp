// differential SECONDS [FIRST_SEED]
// Runs random programs in real processes, and compares their memory with a model's. With 0 seconds it runs
// one program.
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <stdexcept>

#include "runner.hpp"

namespace differential {
namespace {

constexpr unsigned kLongestProgramSeconds = 120;

// Rank 0 makes the id, so that the process that forks never has a thread.
tutti_id share_id(const std::array<int, 2>& channel, int rank, int ranks) {
  tutti_id id{};
  if (rank == 0 && tutti_id_create(&id) != TUTTI_OK) throw std::runtime_error(tutti_last_error());
  for (int left = rank == 0 ? ranks - 1 : 1; left > 0; --left)
    if ((rank == 0 ? write(channel[1], &id, sizeof id) : read(channel[0], &id, sizeof id)) != sizeof id)
      throw std::runtime_error("cannot pass the id on");
  return id;
}

[[noreturn]] void be_rank(const Program& program, const Expectations& expectations,
                          const std::array<int, 2>& channel, int rank) {
  alarm(kLongestProgramSeconds);
  std::string fault;
  try {
    fault = run_rank(program, expectations, share_id(channel, rank, program.ranks()), rank);
  } catch (const std::exception& error) {
    fault = error.what();
  }
  if (!fault.empty()) fmt::print(stderr, "{}, on rank {}: {}\n", describe(program), rank, fault);
  _exit(fault.empty() ? 0 : 1);
}

bool agrees_with_model(const Program& program) {
  Expectations expectations;
  while (expectations.size() < program.rounds.size())
    expectations.push_back(predict(program, expectations.size()));
  std::array<int, 2> channel{};
  if (pipe(channel.data()) != 0) throw std::runtime_error("cannot make a pipe");
  for (int rank = 0; rank < program.ranks(); ++rank) {
    const pid_t child = fork();
    if (child < 0) throw std::runtime_error("cannot start a rank");
    if (child == 0) be_rank(program, expectations, channel, rank);
  }
  for (const int end : channel) close(end);
  bool agrees = true;
  for (int status = 0; wait(&status) > 0; agrees &= status == 0)
    if (WIFSIGNALED(status))
      fmt::print(stderr, "{}: signal {} has ended a rank\n", describe(program), WTERMSIG(status));
  return agrees;
}

int run_for(std::chrono::seconds length, std::uint64_t first_seed) {
  setenv("TUTTI_SOCKET_IFNAME", "=lo", 1);
  setenv("TUTTI_LOG", "off", 0);
  const auto end = std::chrono::steady_clock::now() + length;
  std::uint64_t seed = first_seed;
  std::size_t steps = 0;
  int failures = 0;
  do {
    const Program program = generate(seed++);
    for (const Round& round : program.rounds) steps += round.steps.size();
    failures += agrees_with_model(program) ? 0 : 1;
  } while (std::chrono::steady_clock::now() < end);
  fmt::print("seeds {} to {}: {} programs with {} steps, of which {} failed\n", first_seed, seed - 1,
             seed - first_seed, steps, failures);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace differential

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw std::invalid_argument("the usage is: differential SECONDS [FIRST_SEED]");
  return differential::run_for(std::chrono::seconds(std::stoi(argv[1])),
                               argc == 3 ? std::stoull(argv[2]) : 1);
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "differential: %s\n", error.what()));
  return 2;
}
