// Times calls in which one rank has all the work, with one thread and with all that the rank may use.
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <tutti/tutti.hpp>

#include "usage.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using Floats = tutti::SharedArray<float>;

constexpr int kTurns = 11;
constexpr std::size_t kLongest = 16 << 20;

float value_of(int rank, std::size_t index) { return static_cast<float>(index % 1021 + 2000 * rank); }

// Repeats `call` until the clock has something to measure. Returns the microseconds of one call.
double time_of(std::size_t count, const auto& call) {
  const std::size_t calls = std::clamp<std::size_t>(kLongest / count, 1, 10'000);
  const auto start = Clock::now();
  for (std::size_t done = 0; done < calls; ++done) call();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / static_cast<double>(calls);
}

void require(std::span<const float> found, const auto& wanted) {
  for (std::size_t index = 0; index < found.size(); ++index)
    if (found[index] != wanted(index)) throw std::runtime_error("a result is wrong");
}

// Rank 1 is a thread that only offers its input, and then sleeps.
double time_reduce(std::size_t count) {
  const std::vector comms = tutti::Communicator::create_all(2, {.algorithm = "reduce:mesh/window/sliced=0"});
  double taken = 0;
  const auto run = [&](int rank) {
    Floats memory(2 * count);
    const std::span in(memory.data(), count);
    const std::span out(memory.data() + count, count);
    for (std::size_t index = 0; index < count; ++index) in[index] = value_of(rank, index);
    tutti_window* window = nullptr;
    comms[rank].register_window(memory, window);
    const auto call = [&] { comms[rank].reduce(in, out, TUTTI_SUM, 0); };
    call();
    const double own = time_of(count, call);
    comms[rank].deregister_window(window);
    if (rank != 0) return;
    taken = own;
    require(out, [](std::size_t index) { return value_of(0, index) + value_of(1, index); });
  };
  const std::jthread peer(run, 1);
  run(0);
  return taken;
}

template <bool kCombines>
double time_alone(std::size_t count) {
  const std::vector comms = tutti::Communicator::create_all(1);
  std::vector<float> in(count);
  std::vector<float> out(count);
  for (std::size_t index = 0; index < count; ++index) in[index] = value_of(0, index);
  const auto call = [&] {
    if (kCombines)
      return tutti::check(tutti_reduce_local(in.data(), out.data(), count, TUTTI_F32, TUTTI_MAX));
    comms[0].all_gather(in, out);
  };
  call();
  const double taken = time_of(count, call);
  require(out, [](std::size_t index) { return value_of(0, index); });
  return taken;
}

void compare(const char* name, double (*time)(std::size_t), int threads) {
  for (const std::size_t count : {std::size_t{2}, kLongest / 1024, kLongest / 16, kLongest}) {
    std::array<std::array<double, kTurns>, 2> times{};
    for (int turn = 0; turn < 2 * kTurns; ++turn) {
      setenv("TUTTI_THREADS", std::to_string(turn % 2 == 0 ? 1 : threads).c_str(), 1);
      times[turn % 2][turn / 2] = time(count);
    }
    for (auto& each : times) std::ranges::sort(each);
    const double alone = times[0][kTurns / 2];
    const double helped = times[1][kTurns / 2];
    std::printf("%-8s %9zu B %11.3f us %11.3f us %5.2fx\n", name, count * sizeof(float), alone, helped,
                alone / helped);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (tutti::bench::helps(argc, argv,
                          "Times a reduce whose peer sleeps, a local combine and a copy, with one thread and "
                          "with several.\nExample: threads"))
    return 0;
  setenv("TUTTI_WAIT", "sleepy", 1);
  cpu_set_t processors{};
  sched_getaffinity(0, sizeof processors, &processors);
  const int threads = std::min(CPU_COUNT(&processors), 16);
  std::printf("%35s %6d threads\n", "1 thread", threads);
  compare("reduce", time_reduce, threads);
  compare("combine", time_alone<true>, threads);
  compare("copy", time_alone<false>, threads);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
