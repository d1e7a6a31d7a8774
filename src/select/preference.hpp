#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "algorithms/families.hpp"
#include "plan/plan.hpp"

namespace tutti::core {

// What TUTTI_ALGO asks of one collective.
struct Preference {
  // Lowest level first. A null family, or no levels at all, leaves that choice to the cost model.
  std::vector<const Family*> levels;
  std::optional<Route> route;
  bool pipelined = false;
};

// Indexed by Collective.
using Preferences = std::array<Preference, kMeanings.size()>;

// Reads a comma-separated list of [COLLECTIVE:]FAMILY[+FAMILY[+FAMILY]][/ROUTE][/pipelined]. Later entries
// win.
Preferences parse_preferences(std::string_view text);

}  // namespace tutti::core
