#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "check/builtin.hpp"
#include "plan/lowering.hpp"
#include "support/interpreter.hpp"

namespace tutti::test {
namespace {

using namespace core;
using Plans = std::vector<Plan>;

Plans builtin(Collective collective, std::string_view name, Route route, int ranks) {
  const auto algorithm = std::ranges::find_if(algorithms(), [&](const Algorithm& each) {
    return each.collective == collective && each.name == name;
  });
  return Instance{&*algorithm, route, ranks, 0}.plans();
}

Plans two_shot_plans() { return builtin(Collective::all_reduce, "two_shot", Route::staged, 3); }

std::vector<Step>::iterator first(Plan& plan, Action action) {
  return std::ranges::find(plan.steps, action, &Step::action);
}

void expect_refuted(const Plans& plans, Property property, const char* words, bool in_place = false) {
  const auto refutation = refute(plans, in_place);
  ASSERT_TRUE(refutation) << words;
  EXPECT_EQ(name_of(refutation->property), name_of(property)) << refutation->explanation;
  EXPECT_THAT(refutation->explanation, testing::HasSubstr(words));
}

TEST(Checker, ProvesTheBuiltInPlans) {
  for (const Algorithm& algorithm : algorithms())
    for (const int ranks : {1, 2, 3, 4, 5, 8, 13})
      for (const Instance& instance : instances_of(algorithm, ranks))
        if (const auto refutation = refute(instance))
          ADD_FAILURE() << instance.describe() << ": " << refutation->explanation;
}

TEST(Checker, FindsARaceWithoutAWait) {
  Plans plans = two_shot_plans();
  plans[1].steps.erase(first(plans[1], Action::wait));
  expect_refuted(plans, Property::race, "of rank 1 (reduce");
}

TEST(Checker, FindsDeadlocks) {
  Plans plans = builtin(Collective::barrier, "direct", Route::line, 2);
  for (Plan& plan : plans) std::iter_swap(first(plan, Action::post), first(plan, Action::wait));
  expect_refuted(plans, Property::deadlock, "closes a cycle");
  plans = builtin(Collective::broadcast, "direct", Route::line, 2);
  plans[0].steps.erase(first(plans[0], Action::post));
  expect_refuted(plans, Property::deadlock, "never posted");
}

TEST(Checker, FindsStepsOutOfBounds) {
  Plans plans = two_shot_plans();
  plans[2].operands[1].front().block = 2;
  expect_refuted(plans, Property::bounds, "writes out of bounds");
  plans = two_shot_plans();
  first(plans[0], Action::copy)->extent.block = 0;
  expect_refuted(plans, Property::bounds, "another block's length");
}

TEST(Checker, HoldsPlansToTheStagingContract) {
  Plans plans = two_shot_plans();
  ++first(plans[0], Action::acquire)->number;
  expect_refuted(plans, Property::contract, "writes a slot before");
  plans = two_shot_plans();
  std::iter_swap(plans[0].steps.end() - 1, plans[0].steps.end() - 2);
  expect_refuted(plans, Property::contract, "release");
  plans = builtin(Collective::broadcast, "direct", Route::window, 2);
  plans[0].steps.erase(first(plans[0], Action::wait));
  expect_refuted(plans, Property::contract, "after rank 0 has left");
  plans = builtin(Collective::broadcast, "direct", Route::staged, 2);
  for (Plan& plan : plans) plan.outline.everyone_hears_everyone = true;
  expect_refuted(plans, Property::contract, "rank 0 may leave before rank 1");
}

TEST(Checker, KnowsWhichWindowPlansWorkInPlace) {
  for (const Algorithm& algorithm : algorithms())
    if (!algorithm.in_place_on_windows)
      expect_refuted(Instance{&algorithm, Route::window, 3, 0}.plans(), Property::race, "in place", true);
}

// Rank 0 of 3 reduces `first_part` into scratch, and then `second_part` into its output.
Plans two_step_reduce(const std::vector<Place>& first_part, const std::vector<Place>& second_part) {
  Schedule schedule(Collective::reduce, 3, 0);
  schedule.reduce(scratch(0), first_part);
  schedule.next_phase();
  schedule.reduce(output(0), second_part);
  const Lowering lowering(schedule, Route::staged);
  return {lowering.plan_for(0), lowering.plan_for(1), lowering.plan_for(2)};
}

TEST(Checker, TellsWrongSumsApart) {
  expect_refuted(two_step_reduce({input(0), input(1)}, {scratch(0), input(2)}), Property::rounding,
                 "more than once");
  expect_refuted(two_step_reduce({input(0), input(2)}, {scratch(0), input(1)}), Property::order,
                 "fixed order");
  expect_refuted(two_step_reduce({input(0), input(1)}, {scratch(0), input(0), input(2)}), Property::result,
                 "counts in[0] of rank 0 twice");
  expect_refuted(two_step_reduce({input(0)}, {scratch(0), input(2)}), Property::result,
                 "lacks in[0] of rank 1");
}

enum class Mutation : std::uint8_t {
  drop_wait,
  shift_offset,
  swap_peer,
  add_twice,
  drop_step,
  swap_steps,
  change_number,
  count
};

// Returns whether the mutation applies to the step.
bool mutate(Plan& plan, std::size_t index, Mutation mutation, std::mt19937& random) {
  Step& step = plan.steps[index];
  const auto position = plan.steps.begin() + static_cast<std::ptrdiff_t>(index);
  const int operands = step.destinations + step.sources;
  std::vector<Place>& places = plan.operands[random() % 2];
  const auto other_rank = [&](int rank) {
    return (rank + 1 + random() % (plan.outline.ranks - 1)) % plan.outline.ranks;
  };
  const int nudge = random() % 2 == 0 ? 1 : -1;
  Place* operand = operands == 0 ? nullptr : &places[step.first_operand + random() % operands];
  switch (mutation) {
    case Mutation::drop_wait:
    case Mutation::drop_step:
      if ((step.action == Action::wait) != (mutation == Mutation::drop_wait)) return false;
      plan.steps.erase(position);
      return true;
    case Mutation::shift_offset:
      if (operand != nullptr) operand->block += nudge;
      return operand != nullptr;
    case Mutation::swap_peer:
      if (operand != nullptr) operand->rank = other_rank(operand->rank);
      step.peer = other_rank(step.peer);
      return operand != nullptr || step.action == Action::wait;
    case Mutation::add_twice:
      if (step.action == Action::reduce)
        places[step.first_operand + operands - 1] = places[step.first_operand + operands - 2];
      return step.action == Action::reduce;
    case Mutation::swap_steps:
      if (index > 0) std::iter_swap(position, position - 1);
      return index > 0;
    default: step.number += nudge; return operand == nullptr && step.action != Action::release;
  }
}

bool survives_interleavings(const Plans& plans, bool in_place, int seeds) {
  for (int seed = 0; seed < seeds; ++seed)
    if (!runs_correctly(plans, in_place && seed % 4 >= 2, seed)) return false;
  return true;
}

struct Tally {
  int accepted = 0;
  int refuted = 0;
  // Refuted, and seen to go wrong by the interpreter.
  int confirmed = 0;
};

void judge_mutants(const Instance& instance, Mutation mutation, std::mt19937& random, Tally& tally) {
  const Plans original = instance.plans();
  const bool in_place = instance.algorithm->works_in_place(instance.route);
  for (int rank = 0; rank < instance.ranks; ++rank) {
    for (std::size_t index = 0; index < original[rank].steps.size(); ++index) {
      Plans mutant = original;
      if (!mutate(mutant[rank], index, mutation, random)) continue;
      const bool refuted = refute(mutant, in_place).has_value();
      const bool harmless = survives_interleavings(mutant, in_place, refuted ? 4 : 8);
      ++(refuted ? tally.refuted : tally.accepted);
      tally.confirmed += harmless ? 0 : 1;
      EXPECT_TRUE(refuted || harmless) << "accepted a harmful mutant of " << instance.describe() << ": step "
                                       << index << " of rank " << rank;
    }
  }
}

TEST(Checker, RefutesEveryHarmfulMutant) {
  std::vector<Instance> instances;
  for (const Algorithm& algorithm : algorithms())
    for (const int ranks : {2, 3, 4})
      std::ranges::copy_if(instances_of(algorithm, ranks), std::back_inserter(instances),
                           [&](const Instance& each) { return each.root == 0 || each.root == 2; });
  for (const Instance& instance : instances)
    ASSERT_TRUE(
        survives_interleavings(instance.plans(), instance.algorithm->works_in_place(instance.route), 4))
        << instance.describe();

  int accepted = 0;
  for (int mutation = 0; mutation < static_cast<int>(Mutation::count); ++mutation) {
    SCOPED_TRACE("mutation " + std::to_string(mutation));
    std::mt19937 random(mutation);
    Tally tally;
    for (const Instance& instance : instances)
      judge_mutants(instance, static_cast<Mutation>(mutation), random, tally);
    std::cout << "mutation " << mutation << ": " << tally.refuted << " refuted (" << tally.confirmed
              << " seen to fail), " << tally.accepted << " accepted\n";
    // A judge that saw no harm would prove nothing.
    EXPECT_GT(tally.confirmed, tally.refuted / 2);
    accepted += tally.accepted;
  }
  EXPECT_GT(accepted, 0) << "the checker refutes harmless changes too";
}

}  // namespace
}  // namespace tutti::test
