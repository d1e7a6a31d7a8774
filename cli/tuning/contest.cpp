#include "tuning/contest.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "measure/issue.hpp"

namespace tutti::cli {
namespace {

using core::Algorithm;

constexpr int kTurns = 7;
// A turn of long calls is noisy for a smaller share of its time.
constexpr int kTurnsOfLongCalls = 3;
constexpr double kTurnMicroseconds = 2000;
constexpr int kMostIterations = 1000;
// Whoever is this much slower than the best after so many turns stops there.
constexpr double kHopeless = 1.5;
constexpr std::size_t kTurnsForAll = 3;

struct Entry {
  double median() const {
    std::vector<double> sorted = times;
    std::ranges::sort(sorted);
    return sorted[sorted.size() / 2];
  }

  const Communicator* comm;
  Result result;
  std::vector<double> times{};
};

}  // namespace

Contest::Contest(const Communicator& world, const Scenario& scenario)
    : world_(world), topology_(scenario.topology) {
  std::set<std::uint64_t> seen;
  for (const Algorithm& algorithm : all_rivals(scenario.demand.collective, topology_))
    for_each_route(algorithm, scenario.demand, topology_, [&](Rival rival) {
      if (!drops_order(rival, scenario.demand, scenario.settings) && seen.insert(rival.fingerprint()).second)
        rivals_.push_back(std::move(rival));
    });
}

void Contest::open() {
  std::vector<int> everyone(world_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  for (const Rival& rival : rivals_)
    comms_.push_back(world_.subset(
        everyone, 0,
        {.algorithm = fmt::format("{}:{}", meaning_of(rival.plans.outline().collective).name, rival.name)}));
}

std::vector<Result> Contest::run(const Task& task, std::byte* in, std::byte* out) const {
  Workload data(task, world_.rank(), in, out);
  const auto time = [&](const Entry& entry, int warmup, int iterations) {
    double microseconds = mean_microseconds(*entry.comm, data, warmup, iterations,
                                            [&] { issue(entry.comm->get(), task, data, TUTTI_SUM); });
    world_.all_reduce(std::span(&microseconds, 1), TUTTI_MAX);
    return microseconds;
  };

  std::vector<Entry> entries;
  double fastest = HUGE_VAL;
  for (std::size_t index = 0; index < rivals_.size(); ++index) {
    const auto geometry = fit(rivals_[index].plans.outline(), task.block_bytes(), 1, topology_);
    if (!geometry) continue;
    Entry& entry = entries.emplace_back(Entry{&comms_[index], {&rivals_[index], *geometry}});
    entry.result.is_wrong =
        count_wrong(world_, data, 1, [&] { issue(entry.comm->get(), task, data, TUTTI_SUM); }) != 0;
    fastest = std::min(fastest, time(entry, 0, 1));
  }

  const int iterations =
      static_cast<int>(std::clamp<double>(kTurnMicroseconds / fastest, 1, kMostIterations));
  for (int turn = 0; turn < (iterations > 1 ? kTurns : kTurnsOfLongCalls); ++turn) {
    const double best = turn == 0 ? 0 : std::ranges::min(entries, {}, &Entry::median).median();
    for (Entry& entry : entries)
      if (entry.times.size() < kTurnsForAll || entry.median() < kHopeless * best)
        entry.times.push_back(time(entry, iterations / 4, iterations));
  }

  std::vector<Result> results;
  for (Entry& entry : entries) {
    entry.result.microseconds = entry.median();
    results.push_back(entry.result);
  }
  return results;
}

}  // namespace tutti::cli
