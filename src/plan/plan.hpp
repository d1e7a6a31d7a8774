// The steps of one rank for one round. The executor runs them and the checker proves them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/meaning.hpp"
#include "plan/schedule.hpp"
#include "plan/staging.hpp"

namespace tutti::core {

// How a block reaches another rank.
enum class Route : std::uint8_t { line, staged, window };
inline constexpr std::array kRoutes{Route::line, Route::staged, Route::window};
inline constexpr auto kRouteNames = std::to_array<std::string_view>({"line", "staged", "window"});

constexpr std::string_view name_of(Route route) { return kRouteNames[static_cast<std::size_t>(route)]; }

enum class Action : std::uint8_t {
  // Wait until every peer has released the round `number` rounds before this one.
  acquire,
  copy,
  reduce,
  // Raise this rank's flag to stage `number`.
  post,
  // Wait until the flag of `peer` has reached stage `number`.
  wait,
  // Declare that this rank is done with the round.
  release,
};

struct Step {
  Action action = Action::release;
  std::uint8_t destinations = 0;
  std::uint16_t sources = 0;
  std::uint16_t number = 0;
  std::uint16_t peer = 0;
  // Indexes Plan::operands: the destinations, then the sources.
  std::uint32_t first_operand = 0;
  // The block of this rank whose length the step moves.
  Place extent;
};

// What the plans of all ranks have in common.
struct Outline {
  Collective collective = Collective::barrier;
  int ranks = 1;
  int root = 0;
  int slices = 1;
  Route route = Route::line;
  Pool pool = Pool::line;
  // Cells in each rank's slot.
  int cells = 0;
  bool everyone_hears_everyone = false;

  bool operator==(const Outline&) const = default;
};

struct Plan {
  Outline outline;
  std::vector<Step> steps;
  // For even and odd laps of the pool. They differ where two ranks swap cells.
  std::array<std::vector<Place>, 2> operands;

  std::span<const Place> destinations(const Step& step, int lap) const {
    return std::span(operands[lap]).subspan(step.first_operand, step.destinations);
  }
  std::span<const Place> sources(const Step& step, int lap) const {
    return std::span(operands[lap]).subspan(step.first_operand + step.destinations, step.sources);
  }
};

std::string describe(Place place);
std::string describe(const Plan& plan, const Step& step, int lap);

}  // namespace tutti::core
