// The checker and the interpreter judge the same plans and their mutants, and so each other.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "support/interpreter.hpp"
#include "support/plans.hpp"

namespace tutti::test {
namespace {

using namespace core;

enum class Mutation : std::uint8_t {
  drop_wait,
  drop_step,
  swap_steps,
  swap_messages,
  shift_offset,
  shift_piece,
  swap_peer,
  add_twice,
  reuse_spare,
  change_number,
  change_extent,
  change_summand,
  flip_partial,
  count
};

// Each of these returns whether the mutation applies to the step.
bool mutate_order(Plan& plan, std::size_t index, Mutation mutation) {
  const auto step = plan.steps.begin() + static_cast<std::ptrdiff_t>(index);
  if (mutation == Mutation::swap_steps) {
    if (index > 0) std::iter_swap(step, step - 1);
    return index > 0;
  }
  if (mutation == Mutation::swap_messages) {
    const auto next = std::find_if(step + 1, plan.steps.end(), [&](const Step& later) {
      return later.action == step->action && later.peer == step->peer;
    });
    if ((step->action != Action::send && step->action != Action::recv) || next == plan.steps.end())
      return false;
    std::swap(step->number, next->number);
    std::iter_swap(step, next);
    return true;
  }
  const bool waits = step->action == Action::wait || step->action == Action::await_send ||
                     step->action == Action::await_recv;
  if (waits != (mutation == Mutation::drop_wait)) return false;
  plan.steps.erase(step);
  return true;
}

bool mutate_step(Plan& plan, Step& step, Mutation mutation, std::mt19937& random) {
  const int operands = step.destinations + step.sources;
  const int nudge = random() % 2 == 0 ? 1 : -1;
  const auto other = [&](int value, int count) { return (value + 1 + random() % (count - 1)) % count; };
  if (operands == 0) {
    if (mutation == Mutation::change_number) step.number += nudge;
    if (mutation == Mutation::swap_peer) step.peer = other(step.peer, plan.outline.ranks);
    const bool has_peer = step.action != Action::acquire && step.action != Action::post;
    return step.action != Action::release &&
           (mutation == Mutation::change_number || (mutation == Mutation::swap_peer && has_peer));
  }
  std::vector<Place>& places = plan.operands[random() % 2];
  const std::size_t end = step.first_operand + operands;
  Place& operand = places[step.first_operand + random() % operands];
  switch (mutation) {
    case Mutation::shift_offset: operand.block += nudge; return true;
    case Mutation::shift_piece: operand.piece += nudge; return operand.is_buffer();
    case Mutation::swap_peer: {
      std::uint16_t& rank =
          step.action == Action::send || step.action == Action::recv ? step.peer : operand.rank;
      rank = other(rank, plan.outline.ranks);
      return true;
    }
    case Mutation::add_twice:
      if (step.sources > 1) places[end - 1] = places[end - 2];
      return step.sources > 1;
    case Mutation::reuse_spare:
      if (operand.space != Space::spare || plan.spares < 2) return false;
      std::ranges::replace(places, Place(operand),
                           Place(Space::spare, operand.rank, other(operand.block, plan.spares)));
      return true;
    case Mutation::change_extent: step.extent.block += nudge; return true;
    case Mutation::change_summand:
      plan.summands[end - 1] += nudge;
      return step.action == Action::reduce && !step.whole;
    case Mutation::flip_partial: step.partial = !step.partial; return plan.outline.has_partial_sums;
    default: step.number ^= 1; return step.action == Action::send || step.action == Action::recv;
  }
}

bool survives_interleavings(const Plans& plans, int seeds) {
  for (int seed = 0; seed < seeds; ++seed)
    if (!runs_correctly(plans.separate, plans.topology, plans.in_place(), seed)) return false;
  return true;
}

TEST(Interpreter, AgreesWithTheCheckerOnEveryFamily) {
  const Topology interleaved{.cluster = interleave(Cluster::parse("3+2"))};
  for (const Topology& topology : {hosts("3"), network(5), interleaved, hosts("2+1/2")})
    for (const Family& family : families())
      for_each_collective([&](Collective collective) {
        const std::vector everywhere(kMaxLevels, &family);
        for_each_instance(everywhere, collective, topology, [&](const Instance& instance) {
          if (instance.root > 1) return;
          EXPECT_TRUE(survives_interleavings(instance.plans, 3)) << instance.describe();
        });
      });
}

std::vector<Instance> subjects() {
  std::vector<Instance> instances;
  const auto add = [&](std::string_view names, const Topology& topology, bool pipelined) {
    for_each_collective([&](Collective collective) {
      for_each_instance(levels(names), collective, topology, [&](const Instance& instance) {
        if (instance.root == 0 && (pipelined || instance.algorithm.pieces == 1))
          instances.push_back(instance);
      });
    });
  };
  add("mesh", hosts("2"), true);
  add("mesh", hosts("3"), false);
  add("ring", hosts("3"), false);
  add("ring", network(3), true);
  add("bruck", network(4), false);
  add("mesh+mesh", hosts("2+1"), true);
  add("mesh+binomial", hosts("2+1+2"), false);
  return instances;
}

struct Tally {
  int accepted = 0;
  int refuted = 0;
  // Refuted, and seen to go wrong by the interpreter.
  int confirmed = 0;
};

void judge_mutants(const Instance& instance, Mutation mutation, std::mt19937& random, Tally& tally) {
  for (int rank = 0; rank < instance.plans.topology.ranks(); ++rank) {
    const bool in_variant = !instance.plans.variant.empty() && rank % 2 == 1;
    const auto victims = in_variant ? &Plans::variant : &Plans::separate;
    for (std::size_t index = 0; index < (instance.plans.*victims)[rank].steps.size(); ++index) {
      Plans mutant = instance.plans;
      Plan& plan = (mutant.*victims)[rank];
      if (!(mutation <= Mutation::swap_messages ? mutate_order(plan, index, mutation)
                                                : mutate_step(plan, plan.steps[index], mutation, random)))
        continue;
      const bool refuted = refute(mutant.separate, mutant.topology, mutant.in_place()).has_value();
      const bool harmless = survives_interleavings(mutant, refuted ? 4 : 8);
      ++(refuted ? tally.refuted : tally.accepted);
      tally.confirmed += harmless ? 0 : 1;
      EXPECT_TRUE(refuted || harmless) << "accepted a harmful mutant of " << instance.describe() << ": step "
                                       << index << " of rank " << rank;
    }
  }
}

TEST(Checker, RefutesEveryHarmfulMutant) {
  const std::vector<Instance> instances = subjects();
  int accepted = 0;
  int refuted = 0;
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
    refuted += tally.refuted;
  }
  EXPECT_GE(accepted + refuted, 2000);
  EXPECT_GT(accepted, 0) << "the checker refutes harmless changes too";
}

}  // namespace
}  // namespace tutti::test
