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
  bool is_open() const {
    return levels.empty() && !route && !sliced_levels && !pipelined && !by_domains && !pushed;
  }

  // Lowest level first. A null family, or no levels at all, leaves that choice to the cost model.
  std::vector<const Family*> levels;
  std::optional<Route> route;
  bool pipelined = false;
  std::optional<int> sliced_levels;
  // Where no family is named, the cost model may choose these two by itself.
  bool by_domains = false;
  bool pushed = false;
};

// Indexed by Collective.
using Preferences = std::array<Preference, kMeanings.size()>;

// Reads FAMILY[+FAMILY[+FAMILY]][/ROUTE][/domains][/pushed][/pipelined][/sliced=LEVELS]. `source` is the
// subject of its errors.
Preference parse_preference(std::string_view entry, std::string_view source);
// Reads a comma-separated list of those, each with an optional COLLECTIVE: before it. Later entries win.
Preferences parse_preferences(std::string_view text);

}  // namespace tutti::core
