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

Outline outline_of(Collective collective, const Algorithm& algorithm, const Topology& topology,
                   int root = 0) {
  return Composition::make(algorithm, collective, root, Route::staged, topology)->outline();
}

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
  expect(all_reduce, {levels("ring"), 0, kPipelineDepth}, "1024x1");
  // These have too many ranks for a slice each.
  expect(all_reduce, {levels("mesh+binomial"), 2}, "11x97");
  expect(reduce, {levels("mesh+mesh"), 2}, "100+13x1");
}

TEST(Algorithms, AreProvedInDomainsAndKeepTheOrderHoweverRanksAreBound) {
  Cluster in_turns(6);
  in_turns.set_domains({{{0, 0, 0}}, {{1, 1, 1}}, {{0, 0, 0}}, {{1, 1, 1}}, {{0, 0, 2}}, {}});
  for (const Cluster& cluster :
       {with_domains(Cluster(7), {2, 4, 2}), with_domains(Cluster::parse("5+3"), {2, 2, 4}), in_turns})
    for_each_collective([&](Collective collective) {
      for_each_instance(
          Combination(cluster.hosts().size(), find_family("mesh")), collective, {.cluster = cluster},
          [&](const Instance& instance) {
            expect_proved(instance);
            if (meaning_of(collective).reduces && instance.algorithm.grouping != Grouping::whole_domains) {
              EXPECT_TRUE(instance.plans.outline().keeps_order) << instance.describe();
            }
          });
    });
}

TEST(Algorithms, AreProvedOnEverySizeOfTeam) {
  for (int ranks = 3; ranks <= 13; ++ranks)
    for (const Family& family : families())
      for_each_collective([&](Collective collective) {
        const Topology topology = hosts(std::to_string(ranks));
        for (const Algorithm& algorithm : slicings({&family}, collective, {topology.cluster, 1}))
          if (const auto made =
                  Composition::make(algorithm, collective, meaning_of(collective).rooted() ? ranks / 2 : 0,
                                    Route::staged, topology))
            expect_proved({algorithm, collective, ranks / 2, plans_of_all(*made)});
      });
}

TEST(Algorithms, MeshAndBinomialKeepTheOrderOnEveryLayout) {
  for (const auto& [topology, only] : default_subjects())
    for (const char* names : {"mesh", "mesh+mesh", "mesh+binomial", "binomial+binomial"})
      for (const Collective collective : {all_reduce, reduce, reduce_scatter})
        for (const Algorithm& algorithm :
             slicings(levels(names), collective, {topology.cluster, static_cast<int>(levels(names).size())}))
          for (const int root : {0, topology.ranks() - 1})
            EXPECT_TRUE(outline_of(collective, algorithm, topology, root).keeps_order)
                << meaning_of(collective).name << ":" << names << " on " << describe(topology);
}

TEST(Algorithms, OtherFamiliesKeepTheOrderOnlyForSomeSizes) {
  for (unsigned ranks = 1; ranks <= 33; ++ranks) {
    const Topology topology = hosts(std::to_string(ranks));
    const auto keeps_order = [&](const char* name, int sliced_levels) {
      return outline_of(all_reduce, {levels(name), sliced_levels}, topology).keeps_order;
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
      EXPECT_FALSE(outline_of(collective, {levels("mesh")}, topology).needs_even_counts)
          << meaning_of(collective).name << " on " << describe(topology);
    }
}

// The phases, and the most blocks that one host sends to others.
std::pair<int, int> cost(Collective collective, const Algorithm& algorithm, const std::string& layout) {
  const Topology topology = hosts(layout);
  const Cluster& cluster = topology.cluster;
  const auto composition = Composition::make(algorithm, collective, 0, Route::staged, topology);
  std::vector<int> sent(cluster.hosts().size());
  for (int rank = 0; rank < cluster.ranks(); ++rank)
    for (const RankSchedule::Read& read : composition->part_of(rank).reads)
      if (!topology.near(rank, read.reader)) ++sent[cluster.host_of(rank)];
  return {composition->part_of(0).phases, std::ranges::max(sent)};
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

TEST(Algorithms, HostsSendNoMoreWhereSlicesAreTooFewToGoRound) {
  // 1024 slices for 2048 ranks. Each of 64 hosts sends 63 / 64 of them, twice.
  EXPECT_EQ(cost(all_reduce, {levels("mesh+binomial"), 2}, "64x32").second, 2 * 1008);
}

TEST(Algorithms, CountWhatTheirStepsMove) {
  for (const Topology& topology : {hosts("5"), network(7), hosts("2+3+3"), hosts("2+1/2x2")})
    for_each_collective([&](Collective collective) {
      for (const Combination& combination : combinations_for(collective, topology.cluster)) {
        for (const Algorithm& algorithm :
             slicings(combination, collective, {topology.cluster, static_cast<int>(combination.size())})) {
          const auto made = Composition::make(algorithm, collective, 0, Route::staged, topology);
          if (!made) continue;
          const Traffic traffic = made->traffic(1);
          for (int rank = 0; rank < topology.ranks(); ++rank) {
            const Plan plan = made->plans_for(rank).front();
            Work counted;
            for (const Step& step : plan.steps) {
              const bool is_message = step.action == Action::send || step.action == Action::recv;
              counted.networked += is_message ? 1 : 0;
              counted.messages += is_message && step.number == 0 ? 1 : 0;
            }
            EXPECT_EQ(std::pair(traffic.by_rank[rank].networked, traffic.by_rank[rank].messages),
                      std::pair(counted.networked, counted.messages))
                << meaning_of(collective).name << ":" << algorithm.name() << " on " << describe(topology);
          }
        }
      }
    });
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

TEST(Lowering, RefusesWhatItsStepsCannotNumber) {
  // One rank of the large host relays 256 * 257 blocks.
  Topology topology = hosts("256+257x1");
  topology.staging_bytes = kMaxStagingBytes;
  const auto relayed = Composition::make({levels("mesh+mesh")}, all_to_all, 0, Route::staged, topology);
  EXPECT_FALSE(fit(relayed->outline(), 1, 1, topology));
  EXPECT_THROW(relayed->plans_for(0), Error);
}

}  // namespace
}  // namespace tutti::test
