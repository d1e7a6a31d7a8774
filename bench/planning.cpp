// Times what the first call of a collective costs one rank of a large job: choosing its plan, and writing it.
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>

#include "select/selector.hpp"
#include "usage.hpp"

namespace {

using namespace tutti::core;

struct Cost {
  double milliseconds = 0;
  double mebibytes = 0;
};

double peak_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

// In a new process, whose peak of memory is then that of this plan.
Cost cost_of(const Topology& topology, int rank, Demand demand, std::size_t bytes) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::runtime_error("no pipe");
  Cost cost;
  const pid_t child = fork();
  if (child == 0) {
    const double before = peak_mebibytes();
    const auto start = std::chrono::steady_clock::now();
    Selector selector(topology, rank, parse_preferences(""), Reproducible::by_default, Log(LogLevel::off, 0));
    selector.select(demand, bytes);
    cost = {std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count(),
            peak_mebibytes() - before};
    _exit(write(ends[1], &cost, sizeof cost) == sizeof cost ? 0 : 1);
  }
  close(ends[1]);
  const bool has_answered = read(ends[0], &cost, sizeof cost) == sizeof cost;
  close(ends[0]);
  waitpid(child, nullptr, 0);
  if (!has_answered) throw std::runtime_error("a rank has found no plan");
  return cost;
}

Cost worst_cost(const Topology& topology, Collective collective) {
  const Meaning& meaning = meaning_of(collective);
  Cost worst;
  for (const int rank : {0, topology.ranks() / 2, topology.ranks() - 1})
    for (const std::size_t bytes : {std::size_t{8}, 64 * kKiB, meaning.sliceable() ? kGiB : kMiB})
      for (const tutti_type type : {TUTTI_F32, TUTTI_BF16}) {
        const Cost cost =
            cost_of(topology, rank, {.collective = collective, .type = static_cast<std::uint8_t>(type)},
                    meaning.moves_data() ? bytes : 0);
        worst = {std::max(worst.milliseconds, cost.milliseconds), std::max(worst.mebibytes, cost.mebibytes)};
      }
  return worst;
}

}  // namespace

int main(int argc, char** argv) try {
  if (tutti::bench::helps(argc, argv,
                          "Times one rank's planning of each collective, and gives the worst of three ranks, "
                          "three sizes and two types.\n"
                          "Example: planning 64x256 2048x8 16384x1"))
    return 0;
  for (const char* layout : std::span(argv, argc).subspan(1)) {
    const Topology topology{Cluster::parse(layout), true, kMaxRanks, {kMiB, 32 * kMiB}, 6 * kMiB, false};
    for (std::size_t index = 0; index < kMeanings.size(); ++index) {
      const Cost cost = worst_cost(topology, static_cast<Collective>(index));
      fmt::print("{:<14}{:<16}{:>8.1f} ms{:>8.1f} MiB\n", layout, kMeanings[index].name, cost.milliseconds,
                 cost.mebibytes);
    }
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
