// What the families promise: correct plans, their order of summation, and their costs.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

#include "base/settings.hpp"
#include "base/types.hpp"
#include "plan/geometry.hpp"
#include "plan/lowering.hpp"
#include "support/plans.hpp"

namespace tutti::test {
namespace {

using namespace core;
using enum Collective;

void expect_proved(const Instance& instance) {
  if (const auto refutation = refute(instance.plans))
    ADD_FAILURE() << instance.describe() << ": " << refutation->explanation;
}

TEST(Algorithms, EveryFamilyIsProved) {
  const Topology interleaved{.cluster = interleave(Cluster::parse("2+3+3"))};
  for (const Topology& topology : {hosts("1"), hosts("2"), hosts("5"), network(2), network(7), network(8),
                                   hosts("2+1/2x2"), interleaved})
    for_each_collective([&](Collective collective) {
      for (const Combination& combination : combinations_for(collective, topology.cluster))
        for_each_instance(combination, collective, topology, expect_proved);
    });
}

TEST(Algorithms, AreProvedAtTheLimitsOfRanks) {
  const auto expect = [](Collective collective, const Algorithm& algorithm, const char* layout) {
    expect_proved({algorithm, collective, 0, builtin(collective, algorithm, hosts(layout))});
  };
  expect(all_reduce, {levels("mesh+binomial"), 1}, "4x256");
  expect(all_reduce, {levels("mesh+recursive_doubling"), 1}, "128x8");
  // No plan has more phases.
  expect(all_reduce, {levels("ring"), 0, kPipelineDepth}, "1024x1");
}

TEST(Algorithms, MeshAndBinomialKeepTheOrderOnEveryLayout) {
  for (const auto& [topology, only] : default_subjects())
    for (const char* names : {"mesh+mesh", "mesh+binomial", "binomial+binomial"})
      for (const Collective collective : {all_reduce, reduce, reduce_scatter})
        for (const Algorithm& algorithm : slicings(levels(names), collective, topology.cluster))
          for (const int root : {0, topology.ranks() - 1})
            EXPECT_TRUE(algorithm.schedule(collective, topology.cluster, root).keeps_order(topology.cluster))
                << meaning_of(collective).name << ":" << names << " on " << describe(topology);
}

TEST(Algorithms, OtherFamiliesKeepTheOrderOnlyForSomeSizes) {
  for (unsigned ranks = 1; ranks <= 33; ++ranks) {
    const Cluster cluster(static_cast<int>(ranks));
    const auto keeps_order = [&](const char* name, int sliced_levels) {
      return Algorithm{levels(name), sliced_levels}.schedule(all_reduce, cluster, 0).keeps_order(cluster);
    };
    const bool is_difference_of_powers = std::has_single_bit((ranks >> std::countr_zero(ranks)) + 1);
    EXPECT_EQ(keeps_order("recursive_doubling", 0), is_difference_of_powers) << ranks;
    EXPECT_EQ(keeps_order("halving_doubling", 1), is_difference_of_powers) << ranks;
    EXPECT_EQ(keeps_order("double_tree", 1), ranks <= 3) << ranks;
    for (const char* name : {"ring", "pairwise", "nhr", "bruck"})
      EXPECT_EQ(keeps_order(name, 1), ranks <= 2) << name << " on " << ranks;
  }
}

TEST(Algorithms, TheFlatMeshSuitsUnevenCountsOnEveryLayout) {
  for (const auto& [topology, only] : default_subjects())
    for (const Collective collective : {reduce_scatter, all_gather, gather, scatter, all_to_all}) {
      const Schedule schedule = Algorithm{levels("mesh")}.schedule(collective, topology.cluster, 0);
      EXPECT_FALSE(Lowering(schedule, Route::staged, topology).outline().needs_even_counts)
          << meaning_of(collective).name << " on " << describe(topology);
    }
}

// The phases, and the most blocks that one host sends to others.
std::pair<int, int> cost(Collective collective, const Algorithm& algorithm, const std::string& layout) {
  const Cluster cluster = Cluster::parse(layout);
  const Schedule schedule = algorithm.schedule(collective, cluster, 0);
  std::vector<int> sent(cluster.hosts().size());
  for (const Transfer& transfer : schedule.transfers())
    for (const Value source : schedule.sources(transfer))
      if (const int host = cluster.host_of(schedule[source].to.rank);
          host != cluster.host_of(transfer.to.rank))
        ++sent[host];
  return {schedule.phases(), std::ranges::max(sent)};
}

TEST(Algorithms, HaveTheirTextbookCosts) {
  for (int ranks = 2; ranks <= 33; ++ranks) {
    SCOPED_TRACE(ranks);
    const std::string layout = std::to_string(ranks) + "x1";
    const int log = static_cast<int>(std::bit_width(ranks - 1U));
    const int optimum = 2 * (ranks - 1);
    const auto sliced = [&](const char* name) { return cost(all_reduce, {levels(name), 1}, layout); };
    EXPECT_EQ(sliced("mesh"), std::pair(2, optimum));
    for (const char* name : {"ring", "pairwise"}) {
      EXPECT_EQ(sliced(name), std::pair(2 * (ranks - 1), optimum)) << name;
      EXPECT_EQ(cost(all_to_all, {levels(name)}, layout), std::pair(ranks - 1, ranks - 1)) << name;
    }
    for (const char* name : {"nhr", "bruck"}) EXPECT_EQ(sliced(name), std::pair(2 * log, optimum)) << name;
    EXPECT_EQ(sliced("binomial").first, 2 * log);
    EXPECT_LE(sliced("double_tree").second, 2 * ranks + 1);
    if (!std::has_single_bit(static_cast<unsigned>(ranks))) continue;
    for (const char* name : {"halving_doubling", "binomial"})
      EXPECT_EQ(sliced(name), std::pair(2 * log, optimum)) << name;
    EXPECT_EQ(cost(all_reduce, {levels("recursive_doubling")}, layout), std::pair(log, log));
    EXPECT_EQ(cost(all_to_all, {levels("bruck")}, layout), std::pair(log, log * ranks / 2));
  }
}

TEST(Algorithms, UnequalHostsSendNoMoreThanEqualOnes) {
  // Of 18 slices, each of three hosts sends two thirds, twice.
  EXPECT_EQ(cost(all_reduce, {levels("mesh+mesh"), 2}, "2+3+3"), std::pair(4, 24));
}

TEST(Lowering, WritesBackAndSwapsCellsOnOneHost) {
  const Plan two_shot = builtin(all_reduce, {levels("mesh"), 1}, hosts("2")).separate[0];
  EXPECT_EQ(two_shot.steps.size(), 9U);
  EXPECT_EQ(two_shot.outline.cells, 1);
  const Step& sum = *std::ranges::find(two_shot.steps, Action::reduce, &Step::action);
  EXPECT_TRUE(sum.whole);
  EXPECT_EQ(two_shot.destinations(sum, 0).back(), Place(Space::cell, 1, 0));

  for (const Collective collective : {all_reduce, reduce_scatter, all_gather, all_to_all}) {
    const Plan plan = builtin(collective, {levels("mesh")}, hosts("2")).separate[0];
    EXPECT_EQ(plan.operands[0].front(), Place(Space::cell, 0, 0));
    EXPECT_EQ(plan.operands[1].front(), Place(Space::cell, 1, 0));
  }
}

TEST(Lowering, GivesARankAloneTheStepsThatAreProved) {
  const Topology topology = hosts("2+3");
  const Schedule schedule = Algorithm{levels("mesh+bruck")}.schedule(all_to_all, topology.cluster, 0);
  const Plans plans = lower_for_all(schedule, Route::staged, topology);
  const Lowering lowering(schedule, Route::staged, topology);
  for (int rank = 0; rank < topology.ranks(); ++rank) {
    EXPECT_TRUE(lowering.plan_for(rank, false) == plans.separate[rank]) << rank;
    EXPECT_TRUE(lowering.plan_for(rank, true) == plans.variant[rank]) << rank;
  }
}

TEST(Lowering, RefusesWhatItsStepsCannotNumber) {
  // One rank of the large host relays 256 * 257 blocks.
  Topology topology = hosts("256+257x1");
  topology.staging_bytes = kMaxStagingBytes;
  const Schedule relayed = Algorithm{levels("mesh+mesh")}.schedule(all_to_all, topology.cluster, 0);
  const Lowering lowering(relayed, Route::staged, topology);
  EXPECT_FALSE(fit(lowering.outline(), 1, 1, topology));
  EXPECT_THROW(lowering.plan_for(0, false), Error);

  // Slicing both levels would make 256 * 258 slices.
  EXPECT_EQ(slicings(levels("mesh+mesh"), all_reduce, topology.cluster).back().sliced_levels, 1);

  Schedule slow(broadcast, 2, 0);
  slow.deliver(slow.copy(kMaxStage, 1, slow.take(input(0))));
  EXPECT_THROW(lower_for_all(slow, Route::staged, hosts("2")), Error);
}

}  // namespace
}  // namespace tutti::test
