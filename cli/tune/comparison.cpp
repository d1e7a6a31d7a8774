#include "cli/tune/comparison.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "cli/bench/issue.hpp"

namespace tutti::cli {
namespace {

using core::Algorithm;

constexpr int kTurns = 7;
// A turn of long calls is noisy for a smaller share of its time.
constexpr int kTurnsOfLongCalls = 3;
constexpr double kTurnMicroseconds = 2000;
constexpr int kMostIterations = 1000;
// Whoever is this much slower than the first after so many turns stops there.
constexpr double kCutoffRatio = 1.5;
constexpr std::size_t kTurnsForAll = 3;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Entry {
  const Communicator* comm;
  Result result;
  // To the first candidate's time in the same turn, since the machine's speed changes between turns.
  std::vector<double> ratios{};
};

}  // namespace

Comparison::Comparison(const Communicator& world, const Scenario& scenario)
    : world_(world), topology_(scenario.topology) {
  std::set<std::uint64_t> seen;
  const core::Collective collective = scenario.demand.collective;
  std::vector<Algorithm> algorithms = all_rivals(collective, topology_);
  // A table that was edited by hand may name others.
  if (scenario.tuning)
    for (const auto& [bytes, choice] : scenario.tuning->choices[static_cast<std::size_t>(collective)])
      for (const core::ShortlistEntry& entry : shortlist(collective, topology_, choice.preference))
        algorithms.push_back(entry.algorithm);
  for (const Algorithm& algorithm : algorithms)
    for_each_route(algorithm, scenario.demand, topology_, [&](PlanCandidate candidate) {
      if (!drops_order(candidate, scenario.demand, scenario.settings) &&
          seen.insert(candidate.fingerprint()).second)
        candidates_.push_back(std::move(candidate));
    });
}

void Comparison::open() {
  std::vector<int> everyone(world_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  for (const PlanCandidate& candidate : candidates_)
    comms_.push_back(world_.subset(
        everyone, 0,
        {.algorithm =
             fmt::format("{}:{}", meaning_of(candidate.plans.outline().collective).name, candidate.name)}));
}

// A barrier is one line's way from core to core, unless it takes sockets or context switches.
core::Distance Comparison::measure_distance() const {
  constexpr int kBarriers = 200;
  constexpr core::Seconds kFarBarrier{130e-9};
  if (topology_.networked() || topology_.crowded()) return core::Distance::far;
  double least = HUGE_VAL;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto start = core::Clock::now();
    for (int barrier = 0; barrier < kBarriers; ++barrier) world_.barrier();
    least = std::min(least, core::Seconds(core::Clock::now() - start) / kFarBarrier / kBarriers);
  }
  world_.all_reduce(std::span(&least, 1), TUTTI_MAX);
  return least > 1 ? core::Distance::far : core::Distance::near;
}

std::vector<Result> Comparison::run(const Task& task, std::byte* in, std::byte* out) const {
  Workload data(task, world_.rank(), in, out);
  const auto time = [&](const Entry& entry, int warmup, int iterations) {
    double microseconds = time_task(*entry.comm, task, data, warmup, iterations);
    world_.all_reduce(std::span(&microseconds, 1), TUTTI_MAX);
    return microseconds;
  };

  std::vector<Entry> entries;
  double fastest = HUGE_VAL;
  for (std::size_t index = 0; index < candidates_.size(); ++index) {
    const auto geometry = fit(candidates_[index].plans.outline(), task.block_bytes(), 1, topology_);
    if (!geometry) continue;
    Entry& entry = entries.emplace_back(Entry{&comms_[index], {&candidates_[index], *geometry}});
    entry.result.is_wrong =
        count_wrong(world_, data, 1, [&] { issue(entry.comm->get(), task, data, TUTTI_SUM); }) != 0;
    fastest = std::min(fastest, time(entry, 0, 1));
  }

  if (entries.empty()) core::fail(TUTTI_UNSUPPORTED, "no plan fits the staging memory; raise TUTTI_BUFFSIZE");
  const int iterations =
      static_cast<int>(std::clamp<double>(kTurnMicroseconds / fastest, 1, kMostIterations));
  std::vector<double> reference_times;
  for (int turn = 0; turn < (iterations > 1 ? kTurns : kTurnsOfLongCalls); ++turn) {
    reference_times.push_back(time(entries.front(), iterations / 4, iterations));
    entries.front().ratios.push_back(1);
    for (Entry& entry : std::span(entries).subspan(1))
      if (entry.ratios.size() < kTurnsForAll || median(entry.ratios) < kCutoffRatio)
        entry.ratios.push_back(time(entry, iterations / 4, iterations) / reference_times.back());
  }

  const core::Distance distance = measure_distance();
  std::vector<Result> results;
  for (Entry& entry : entries) {
    entry.result.microseconds = median(entry.ratios) * median(reference_times);
    entry.result.distance = distance;
    results.push_back(entry.result);
  }
  return results;
}

}  // namespace tutti::cli
