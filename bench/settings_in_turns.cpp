// Times all-reduce under several lists of settings, which take turns in the same processes.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <tutti/tutti.hpp>
#include <vector>

#include "usage.hpp"

namespace {

using Clock = std::chrono::steady_clock;

constexpr int kTurns = 7;
constexpr std::chrono::milliseconds kTurnTime{20};

// `settings` is "NAME=value NAME=value".
tutti::Communicator join_with(const std::string& settings) {
  std::istringstream words(settings);
  for (std::string word; words >> word;)
    setenv(word.substr(0, word.find('=')).c_str(), word.substr(word.find('=') + 1).c_str(), 1);
  return tutti::Communicator::from_env();
}

// Microseconds a call on the slowest rank. Throws unless the last call's result is right.
double time_calls(const tutti::Communicator& comm, std::size_t count, int calls, std::uint32_t salt) {
  const auto ranks = static_cast<std::uint32_t>(comm.size());
  std::vector<std::uint32_t> input(count);
  std::vector<std::uint32_t> output(count);
  for (std::size_t index = 0; index < count; ++index) input[index] = (index + salt) * (comm.rank() + 1);
  comm.barrier();
  const auto start = Clock::now();
  for (int call = 0; call < calls; ++call) comm.all_reduce(input, output);
  std::vector taken{std::chrono::duration<double, std::micro>(Clock::now() - start).count() / calls};
  comm.all_reduce(taken, TUTTI_MAX);
  for (std::size_t index = 0; index < count; ++index)
    if (output[index] != static_cast<std::uint32_t>((index + salt) * (ranks * (ranks + 1) / 2)))
      throw std::runtime_error("a sum is wrong");
  return taken.front();
}

void compare(const std::vector<tutti::Communicator>& comms, std::size_t bytes) {
  const std::size_t count = bytes / sizeof(std::uint32_t);
  std::vector<std::vector<double>> times(comms.size());
  std::vector<int> calls(comms.size(), 1);
  // The first turn opens the sockets, and finds how many calls fill a turn.
  for (int turn = 0; turn <= kTurns; ++turn) {
    for (std::size_t index = 0; index < comms.size(); ++index) {
      const double taken = time_calls(comms[index], count, calls[index], turn);
      calls[index] = 1 + static_cast<int>(kTurnTime / std::chrono::duration<double, std::micro>(taken));
      if (turn > 0) times[index].push_back(taken);
    }
  }
  if (comms.front().rank() != 0) return;
  std::printf("%10zu B", bytes);
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    std::printf(" %11.1f us %5.2fx", each[kTurns / 2], times.front()[kTurns / 2] / each[kTurns / 2]);
  }
  std::puts("");
}

}  // namespace

int main(int argc, char** argv) try {
  if (tutti::bench::helps(
          argc, argv,
          "Times all-reduce under each list of settings, and gives the median and the speed-up over "
          "the first.\nA setting stays until a later list changes it.\n"
          "Example: tutti run --hosts 1+1 -- settings_in_turns TUTTI_TLS=off TUTTI_TLS=secret"))
    return 0;
  std::vector<tutti::Communicator> comms;
  for (int index = 1; index < std::max(argc, 2); ++index)
    comms.push_back(join_with(index < argc ? argv[index] : ""));
  for (const std::size_t bytes : {8, 8 << 10, 64 << 10, 256 << 10, 1 << 20, 16 << 20}) compare(comms, bytes);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
