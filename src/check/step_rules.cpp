#include "check/step_rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

namespace tutti::core {
namespace {

// Walks the steps of one rank. Each rule returns what is wrong, or null.
class Rules {
 public:
  Rules(const Plan& plan, int rank, int lap)
      : plan_(plan),
        outline_(plan.outline),
        meaning_(meaning_of(outline_.collective)),
        rank_(rank),
        lap_(lap) {}

  const char* bounds(const Step& step) const {
    if (step.action == Action::post || step.action == Action::wait) {
      if (step.number < 1 || step.number > kMaxStage) return "has a stage that no flag can hold";
      if (step.action == Action::wait && (step.peer >= outline_.ranks || step.peer == rank_))
        return "names no peer";
    }
    if (step.action != Action::copy && step.action != Action::reduce) return nullptr;
    if (step.action == Action::reduce && !meaning_.reduces)
      return "reduces in a collective that has no operator";
    if (step.destinations < 1 || step.destinations > 2) return "needs one or two destinations";
    if (step.sources < 1 || step.sources > (step.action == Action::copy ? 1 : outline_.ranks))
      return "has too few or too many sources";
    if (step.extent.space == Space::cell || step.extent.rank != rank_ || !exists(step.extent))
      return "takes its length from a block that its rank does not have";
    for (const Place place : plan_.destinations(step, lap_)) {
      if (!exists(place)) return "writes out of bounds";
      if (place.space == Space::in) return "writes an input";
      if (place.space == Space::out && place.rank != rank_) return "writes a peer's output";
    }
    for (const Place place : plan_.sources(step, lap_))
      if (!exists(place) || !is_mapped(place)) return "reads out of bounds";
    return nullptr;
  }

  const char* contract(const Step& step) {
    if ((step.action == Action::release) != (&step == &plan_.steps.back()))
      return "must be a release if, and only if, it is the last";
    if (step.action == Action::acquire) {
      if (step.number == 0) return "waits for the release of its own round";
      lag_ = std::min<int>(lag_, step.number);
    }
    if (step.action == Action::post) {
      if (lag_ > kFlagDepth) return "writes a flag before its last readers are known to have released it";
      if (step.number <= stage_) return "does not raise the flag";
      stage_ = step.number;
    }
    if (step.action == Action::copy || step.action == Action::reduce)
      for (const Place place : plan_.destinations(step, lap_))
        if (place.space == Space::cell && lag_ > depth_of(outline_.pool))
          return "writes a slot before its last users are known to have released it";
    return nullptr;
  }

 private:
  bool exists(Place place) const {
    if (place.rank >= outline_.ranks) return false;
    if (place.space == Space::cell) return place.block < outline_.cells;
    if (place.space != Space::in && place.space != Space::out) return false;
    const Side side = place.space == Space::in ? meaning_.in : meaning_.out;
    return side.exists_on(place.rank, outline_.root) &&
           place.block < side.blocks(outline_.ranks, outline_.slices);
  }

  // Of a peer's per-rank buffers, a rank learns only where the input block meant for it lies.
  bool is_mapped(Place place) const {
    if (place.space == Space::cell || place.rank == rank_) return true;
    if (outline_.route != Route::window) return false;
    if (place.space == Space::out) return meaning_.out.shape == Shape::whole;
    return meaning_.in.shape == Shape::whole || place.block == rank_;
  }

  const Plan& plan_;
  const Outline& outline_;
  const Meaning& meaning_;
  int rank_;
  int lap_;
  int lag_ = INT_MAX;
  int stage_ = 0;
};

const char* fault_of_whole(const Plan& plan, const Outline& outline) {
  if (plan.outline != outline) return "differs in outline from that of rank 0";
  if (outline.slices < 1 || (outline.slices > 1 && !meaning_of(outline.collective).sliceable()))
    return "slices buffers that cannot be sliced";
  if (plan.steps.empty()) return "is empty";
  for (const Step& step : plan.steps)
    for (const auto& operands : plan.operands)
      if (std::size_t{step.first_operand} + step.destinations + step.sources > operands.size())
        return "lacks operands";
  return nullptr;
}

}  // namespace

std::string name_step(const Plan& plan, int rank, std::size_t index, int lap) {
  return fmt::format("step {} of rank {} ({})", index, rank, describe(plan, plan.steps[index], lap));
}

std::optional<Refutation> refute_alone(const Plan& plan, const Outline& outline, int rank) {
  if (const char* fault = fault_of_whole(plan, outline))
    return Refutation{Property::bounds, fmt::format("the plan of rank {} {}", rank, fault)};
  for (const int lap : {0, 1}) {
    Rules rules(plan, rank, lap);
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      const auto refuted = [&](Property property, const char* fault) {
        return Refutation{property, fmt::format("{} {}", name_step(plan, rank, index, lap), fault)};
      };
      if (const char* fault = rules.bounds(plan.steps[index])) return refuted(Property::bounds, fault);
      if (const char* fault = rules.contract(plan.steps[index])) return refuted(Property::contract, fault);
    }
  }
  return std::nullopt;
}

}  // namespace tutti::core
