#pragma once

#include <fmt/core.h>

#include "check/checker.hpp"
#include "check/step_rules.hpp"

namespace tutti::core {

// One step of one rank.
struct Access {
  int rank;
  std::uint32_t step;
};

// The circumstances of one symbolic run. A refutation ends the run by being thrown.
struct RunContext {
  std::span<const Plan> plans;
  int lap;
  bool in_place;
  Exactness exactness;

  const Outline& outline() const { return plans.front().outline; }
  const Step& step(Access access) const { return plans[access.rank].steps[access.step]; }
  std::span<const Place> sources(Access access) const {
    return plans[access.rank].sources(step(access), lap);
  }
  std::span<const Place> destinations(Access access) const {
    return plans[access.rank].destinations(step(access), lap);
  }
  std::string name(Access access) const {
    return name_step(plans[access.rank], access.rank, access.step, lap);
  }

  [[noreturn]] void refute(Property property, std::string_view explanation, std::optional<Place> place = {},
                           const std::vector<Access>& accesses = {}) const {
    Refutation refutation{
        property,
        fmt::format("{}{}{}", in_place ? "in place, " : "", lap == 1 ? "on odd laps, " : "", explanation),
        {},
        place,
        outline()};
    for (const Access access : accesses) refutation.steps.push_back(name(access));
    throw Refutation(std::move(refutation));
  }
  // `fault` completes a sentence about the step.
  [[noreturn]] void refute(Property property, Access access, std::string_view fault,
                           std::optional<Place> place = {}) const {
    refute(property, fmt::format("this step {}", fault), place, {access});
  }
};

}  // namespace tutti::core
