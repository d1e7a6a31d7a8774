// Each kind of fault, and the words in which the checker reports it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "check/binding_proof.hpp"
#include "support/plans.hpp"

namespace tutti::test {
namespace {

using namespace core;
using enum Collective;

Plans two_shot_plans() { return builtin(all_reduce, {levels("mesh"), 1}, hosts("3")); }
Plans ring_plans() { return builtin(all_reduce, {levels("ring"), 1}, network(4)); }

std::vector<Step>::iterator first(Plan& plan, Action action) {
  return std::ranges::find(plan.steps, action, &Step::action);
}

std::vector<Step>::iterator last(Plan& plan, Action action) {
  return std::find_if(plan.steps.rbegin(), plan.steps.rend(),
                      [&](const Step& step) { return step.action == action; })
             .base() -
         1;
}

void set_operand(Plan& plan, const Step& step, int index, Place place) {
  for (std::vector<Place>& operands : plan.operands) operands[step.first_operand + index] = place;
}

void claim(Plans& plans, bool Outline::*fact, bool value) {
  for (std::vector<Plan>* variant : {&plans.separate, &plans.variant})
    for (Plan& plan : *variant) plan.outline.*fact = value;
}

void expect_refuted(const Plans& plans, Property property, const char* words) {
  const auto refutation = refute(plans);
  ASSERT_TRUE(refutation) << words;
  EXPECT_EQ(name_of(refutation->property), name_of(property)) << refutation->text();
  EXPECT_THAT(refutation->text(), testing::HasSubstr(words));
}

// Changes the plan of rank 1.
template <class Change>
void expect_refuted(Plans plans, Property property, const char* words, Change change) {
  change(plans.separate[1]);
  expect_refuted(plans, property, words);
}

TEST(Checker, FindsEveryChangeThatBindingCouldMake) {
  for (const Plans& plans :
       {two_shot_plans(), ring_plans(), builtin(all_to_all, {levels("mesh")}, hosts("3")),
        builtin(all_reduce, {levels("mesh"), 1}, hosts("3"), Route::window)}) {
    const Plan& plan = plans.separate[1];
    const BindingProof proof(plan.outline, plans.topology.cluster, BindingProof::Length::long_call);
    const BoundPlan bound = proof.bind(plan, 1, 1);
    ASSERT_FALSE(proof.refute(plan, 1, 1, bound.steps()));
    EXPECT_TRUE(proof.refute(plan, 1, 1, bound.steps().subspan(1)));
    EXPECT_EQ(proof.refute(plan, 1, 0, bound.steps()).has_value(), plan.operands[0] != plan.operands[1]);
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      const auto expect_found = [&](const char* what, auto change) {
        std::vector steps(bound.steps().begin(), bound.steps().end());
        BoundStep& step = steps[index];
        std::vector operands(step.operands, step.operands + step.destinations + step.sources);
        step.operands = operands.data();
        change(step, operands);
        EXPECT_TRUE(proof.refute(plan, 1, 1, steps)) << what << " of step " << index;
      };
      expect_found("length", [](BoundStep& step, auto&) { ++step.bytes; });
      expect_found("way", [](BoundStep& step, auto&) { step.way = Way::skip; });
      expect_found("flag", [](BoundStep& step, auto&) { ++step.flag_distance; });
      for (int at = 0; at < plan.steps[index].destinations + plan.steps[index].sources; ++at) {
        expect_found("offset", [=](BoundStep&, auto& operands) { operands[at].offset += kCacheLine; });
        expect_found("base", [=](BoundStep&, auto& operands) { operands[at].base ^= 1U; });
      }
    }
  }
}

TEST(Checker, FindsAShortWayThatDoesLessThanItsStep) {
  for (const int ranks : {2, 3}) {
    const Plan plan =
        builtin(all_reduce, {levels("mesh")}, hosts(std::to_string(ranks)), Route::line).separate[1];
    const Cluster cluster(ranks);
    const BindingProof proof(plan.outline, cluster, BindingProof::Length::short_call);
    const BoundPlan bound = proof.bind(plan, 1, 0);
    std::vector steps(bound.steps().begin(), bound.steps().end());
    Way& way = std::ranges::find(steps, Action::reduce, &Step::action)->way;
    EXPECT_EQ(std::exchange(way, Way::short_sum), ranks == 2 ? Way::short_sum : Way::reduce);
    EXPECT_EQ(proof.refute(plan, 1, 0, steps).has_value(), ranks == 3);
  }
}

TEST(Checker, FindsAReadOfAnOutputThatNobodyLends) {
  Plans plans = builtin(all_reduce, {levels("mesh"), 1}, hosts("3"), Route::window);
  claim(plans, &Outline::exposes_outputs, false);
  expect_refuted(plans, Property::bounds, "reads out of reach");
}

TEST(Checker, FindsRacesWithoutAWait) {
  expect_refuted(two_shot_plans(), Property::race, "of rank 1 (reduce",
                 [](Plan& plan) { plan.steps.erase(first(plan, Action::wait)); });
  expect_refuted(ring_plans(), Property::race, "while it is being received",
                 [](Plan& plan) { plan.steps.erase(first(plan, Action::await_recv)); });
  expect_refuted(ring_plans(), Property::race, "while it is being sent",
                 [](Plan& plan) { plan.steps.erase(first(plan, Action::await_send)); });
}

TEST(Checker, FindsASpareThatIsReusedWhileBusy) {
  const Plans plans = builtin(reduce_scatter, {levels("mesh")}, network(3));
  expect_refuted(plans, Property::race, "writes spare[0] of rank 1 while it is being received",
                 [](Plan& plan) {
                   for (const Step& step : plan.steps)
                     if (step.action == Action::recv) set_operand(plan, step, 0, {Space::spare, 1, 0});
                 });
}

TEST(Checker, FindsASignalThatIsLeftOver) {
  expect_refuted(two_shot_plans(), Property::signals, "no rank waits for", [](Plan& plan) {
    Step extra = *last(plan, Action::post);
    ++extra.number;
    plan.steps.insert(plan.steps.end() - 1, extra);
  });
}

TEST(Checker, NamesBothRacingStepsAndTheirBytes) {
  Plans plans = two_shot_plans();
  plans.separate[1].steps.erase(last(plans.separate[1], Action::wait));
  plans.topology.staging_bytes = 6 * kMiB;
  const Refutation race = refute(plans).value_or(Refutation{});
  EXPECT_THAT(race.steps, testing::UnorderedElementsAre(testing::HasSubstr("(reduce"),
                                                        testing::HasSubstr("of rank 1 (copy")));
  const ByteRange bytes =
      race.locate({std::size_t{1024} * plans.topology.ranks()}, plans.topology).value_or(ByteRange{});
  EXPECT_THAT(bytes.memory, testing::HasSubstr("staging slot"));
  EXPECT_EQ(bytes.end - bytes.first, 1024U);
}

TEST(Checker, FindsDeadlocks) {
  Plans plans = builtin(barrier, {levels("mesh")}, hosts("2"), Route::line);
  for (Plan& plan : plans.separate) std::iter_swap(first(plan, Action::post), first(plan, Action::wait));
  expect_refuted(plans, Property::deadlock, "closes a cycle");
  plans = builtin(broadcast, {levels("mesh")}, hosts("2"), Route::line);
  plans.separate[0].steps.erase(first(plans.separate[0], Action::post));
  expect_refuted(plans, Property::deadlock, "never posted");
  expect_refuted(builtin(broadcast, {levels("mesh")}, network(2)), Property::deadlock, "never received",
                 [](Plan& plan) { plan.steps.erase(first(plan, Action::recv), plan.steps.end() - 1); });
}

TEST(Checker, ReliesOnNoBuffering) {
  Plans plans = builtin(barrier, {levels("mesh")}, network(2), Route::line);
  for (Plan& plan : plans.separate) {
    const auto await = first(plan, Action::await_send);
    std::rotate(first(plan, Action::recv), await, await + 1);
  }
  expect_refuted(plans, Property::deadlock, "closes a cycle");
}

TEST(Checker, LearnsNothingFromACompletedSend) {
  for (const Topology& topology : {hosts("2"), network(2)}) {
    Plans plans = builtin(broadcast, {levels("mesh")}, topology);
    claim(plans, &Outline::everyone_hears_everyone, true);
    expect_refuted(plans, Property::contract, "rank 0 may leave before rank 1");
  }
}

TEST(Checker, FindsStepsOutOfBounds) {
  expect_refuted(two_shot_plans(), Property::bounds, "writes out of bounds",
                 [](Plan& plan) { plan.operands[1].front().block = 2; });
  expect_refuted(two_shot_plans(), Property::bounds, "reads out of bounds",
                 [](Plan& plan) { plan.operands[0][1].piece = 1; });
  expect_refuted(two_shot_plans(), Property::bounds, "another block's length",
                 [](Plan& plan) { first(plan, Action::copy)->extent.block = 1; });
  expect_refuted(ring_plans(), Property::bounds, "writes out of reach", [](Plan& plan) {
    set_operand(plan, *first(plan, Action::recv), 0, {Space::spare, 0, 0});
  });
}

TEST(Checker, KeepsSharedMemoryWithinAHost) {
  Plans plans = two_shot_plans();
  plans.topology = hosts("2+1");
  expect_refuted(plans, Property::bounds, "cannot see that rank's flag");
  plans = ring_plans();
  plans.topology = hosts("4");
  expect_refuted(plans, Property::bounds, "no network link");
}

TEST(Checker, MatchesMessagesInOrder) {
  const Plans plans = builtin(broadcast, {levels("mesh"), 0, 2}, network(2));
  expect_refuted(plans, Property::bounds, "another block's length",
                 [](Plan& plan) { std::iter_swap(first(plan, Action::recv), last(plan, Action::recv)); });
  expect_refuted(plans, Property::bounds, "a message of 2 blocks, but", [](Plan& plan) {
    std::iter_swap(first(plan, Action::await_recv), last(plan, Action::recv));
    first(plan, Action::recv)->number = 1;
    plan.steps.erase(last(plan, Action::await_recv));
  });
}

TEST(Checker, HoldsPlansToTheStagingContract) {
  expect_refuted(two_shot_plans(), Property::contract, "writes a slot before",
                 [](Plan& plan) { ++first(plan, Action::acquire)->number; });
  expect_refuted(two_shot_plans(), Property::contract, "release",
                 [](Plan& plan) { std::iter_swap(plan.steps.end() - 1, plan.steps.end() - 2); });
  expect_refuted(ring_plans(), Property::contract, "before every message is awaited",
                 [](Plan& plan) { plan.steps.erase(last(plan, Action::await_send)); });
  Plans plans = builtin(broadcast, {levels("mesh")}, hosts("2"), Route::window);
  plans.separate[0].steps.erase(first(plans.separate[0], Action::wait));
  expect_refuted(plans, Property::contract, "after rank 0 has left");
}

TEST(Checker, TracksWhichBlocksArePartialSums) {
  expect_refuted(ring_plans(), Property::bounds, "takes plain elements for a partial sum",
                 [](Plan& plan) { first(plan, Action::send)->partial = true; });
  expect_refuted(ring_plans(), Property::result, "finishes a sum that lacks",
                 [](Plan& plan) { first(plan, Action::reduce)->partial = false; });
  expect_refuted(ring_plans(), Property::bounds, "writes a partial sum to an output",
                 [](Plan& plan) { last(plan, Action::reduce)->partial = true; });
  expect_refuted(ring_plans(), Property::bounds, "whether it reduces the inputs of all ranks",
                 [](Plan& plan) { last(plan, Action::reduce)->whole = true; });
  expect_refuted(ring_plans(), Property::result, "takes the input of rank 0 for something else",
                 [](Plan& plan) { plan.summands[first(plan, Action::reduce)->first_operand + 1] = 2; });
}

TEST(Checker, HoldsTheOutlineToTheTruth) {
  Plans plans = ring_plans();
  claim(plans, &Outline::keeps_order, true);
  expect_refuted(plans, Property::order, "not summed in the fixed order");
  plans = ring_plans();
  claim(plans, &Outline::has_partial_sums, false);
  expect_refuted(plans, Property::bounds, "no room for a partial sum");
  plans = builtin(gather, {levels("binomial")}, network(4));
  claim(plans, &Outline::needs_even_counts, false);
  expect_refuted(plans, Property::bounds, "another block's length");
}

TEST(Checker, KnowsWhichPlansWorkInPlace) {
  for (const Collective collective : {all_reduce, all_to_all}) {
    Plans plans = builtin(collective, {levels("one_shot")}, hosts("3"), Route::window);
    EXPECT_FALSE(std::exchange(plans.works_in_place, true));
    expect_refuted(plans, Property::race, "in place");
  }
  Plans plans = builtin(all_to_all, {levels("mesh")}, network(3));
  plans.variant.clear();
  expect_refuted(plans, Property::race, "in place");
}

TEST(Checker, RefutesVariantsThatWorkOnlyApart) {
  // In each variant one rank finishes its send before it receives, but not the same one.
  Plans plans = builtin(barrier, {levels("mesh")}, network(2), Route::line);
  plans.variant = plans.separate;
  for (Plan* plan : {&plans.separate[0], &plans.variant[1]}) {
    const auto await = first(*plan, Action::await_send);
    std::rotate(first(*plan, Action::recv), await, await + 1);
  }
  expect_refuted(plans, Property::contract, "counterpart in place");
}

// Rank 0 of 3 sums the inputs of `first_ranks`, and then adds those of `other_ranks`.
Plans two_step_reduce(const std::vector<Value>& first_ranks, std::vector<Value> other_ranks) {
  Schedule schedule(reduce, 3, 0);
  for (int rank = 0; rank < 3; ++rank) schedule.take(input(rank));
  other_ranks.insert(other_ranks.begin(), schedule.reduce(0, 0, first_ranks));
  schedule.deliver(schedule.reduce(1, 0, other_ranks), output(0));
  return lower_for_all(schedule, Route::staged, hosts("3"));
}

TEST(Checker, TellsWrongSumsApart) {
  EXPECT_FALSE(refute(two_step_reduce({1, 0}, {2})));
  expect_refuted(two_step_reduce({0, 1, 2}, {}), Property::rounding, "more than once");
  expect_refuted(two_step_reduce({0, 1}, {0, 2}), Property::result, "counts in[0] of rank 0 twice");
  expect_refuted(two_step_reduce({0, 2}, {}), Property::result, "lacks in[0] of rank 1");
}

TEST(Checker, WantsTheSameBitsOnEveryRank) {
  Schedule schedule(all_reduce, 3, 0);
  std::vector<Value> inputs{schedule.take(input(0)), schedule.take(input(1)), schedule.take(input(2))};
  for (int rank = 0; rank < 3; ++rank) {
    schedule.deliver(schedule.reduce(0, rank, inputs), output(rank));
    std::rotate(inputs.begin(), inputs.begin() + 1, inputs.end());
  }
  expect_refuted(lower_for_all(schedule, Route::staged, hosts("3")), Property::order, "than on rank 0");
}

}  // namespace
}  // namespace tutti::test
