#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "plan/plan.hpp"

namespace tutti::core {

// What TUTTI_ALGO asks of one collective.
struct Preference {
  // Empty leaves the choice to the cost model.
  std::string_view algorithm;
  std::optional<Route> route;
};

// Indexed by Collective.
using Preferences = std::array<Preference, kMeanings.size()>;

// Reads a comma-separated list of [COLLECTIVE:]ALGORITHM[/ROUTE]. Later entries win.
Preferences parse_preferences(std::string_view text);

}  // namespace tutti::core
