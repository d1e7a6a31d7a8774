#include "check/exchange_proof.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "check/builtin.hpp"

namespace tutti::test {
namespace {

using namespace core;

std::vector<ExchangePlan> exchange_plans(const Topology& topology) {
  std::vector<ExchangePlan> plans(topology.ranks());
  for (int rank = 0; rank < topology.ranks(); ++rank) plans[rank] = plan_exchange(topology, rank);
  return plans;
}

TEST(ExchangeProof, HoldsOnOneHostAndOnSeveral) {
  for (const char* layout : {"1", "2", "2+1", "3+2"})
    for (const Topology& topology : topologies_of(Cluster::parse(layout))) {
      const ExchangeVerdict verdict = prove_exchange(topology);
      EXPECT_FALSE(verdict.refutation) << layout << verdict.refutation.value_or(Refutation{}).text();
      EXPECT_EQ(verdict.schedules, topology.ranks() == 3 ? 512 : 64);
    }
}

TEST(ExchangeProof, NeedsEveryStepButTheRead) {
  const Topology topology{Cluster::parse("2+1")};
  for (const auto part : {&ExchangePlan::claim, &ExchangePlan::send, &ExchangePlan::receive})
    for (std::size_t index = 0; index < (plan_exchange(topology, 0).*part).size(); ++index) {
      std::vector<ExchangePlan> plans = exchange_plans(topology);
      std::vector<ExchangeStep>& steps = plans[0].*part;
      const ExchangeStep dropped = steps[index];
      steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(index));
      EXPECT_EQ(prove_exchange(plans, topology).refutation.has_value(),
                dropped.action != ExchangeStep::Action::read)
          << dropped.describe();
    }
}

TEST(ExchangeProof, NamesWhatGoesWrong) {
  const Topology topology{Cluster::parse("2+1")};
  const auto fault_of = [&](const std::function<void(ExchangePlan&)>& spoil) {
    std::vector<ExchangePlan> plans = exchange_plans(topology);
    std::ranges::for_each(plans, spoil);
    const Refutation refutation = prove_exchange(plans, topology).refutation.value();
    return fmt::format("{}: {}", name_of(refutation.property), refutation.text());
  };
  EXPECT_THAT(fault_of([](ExchangePlan& plan) { plan.claim[0].lag = 3; }), testing::StartsWith("race"));
  EXPECT_THAT(fault_of([](ExchangePlan& plan) { plan.claim[0].lag = 1; }), testing::StartsWith("deadlock"));
  EXPECT_THAT(fault_of([](ExchangePlan& plan) { plan.depth = 1; }), testing::StartsWith("race"));
  EXPECT_THAT(fault_of([](ExchangePlan& plan) { std::swap(plan.send[0], plan.send[1]); }),
              testing::HasSubstr("write on rank"));
  EXPECT_THAT(fault_of([](ExchangePlan& plan) { std::swap(plan.send[2], plan.send[3]); }),
              testing::HasSubstr("read on rank"));
  EXPECT_THAT(fault_of([](ExchangePlan& plan) { std::swap(plan.receive[2], plan.receive[3]); }),
              testing::StartsWith("race"));
}

}  // namespace
}  // namespace tutti::test
