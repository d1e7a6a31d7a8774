#include "select/preference.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "algorithms/algorithms.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view kAnyAlgorithm = "auto";

template <class Names>
[[noreturn]] void refuse(std::string_view kind, std::string_view name, const Names& choices) {
  fail(TUTTI_INVALID_ARGUMENT, "TUTTI_ALGO names the {} '{}'; choose from {}", kind, name,
       fmt::format("{}", fmt::join(choices, ", ")));
}

std::optional<Collective> take_collective(std::string_view& entry) {
  const std::size_t colon = entry.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view name = entry.substr(0, colon);
  entry.remove_prefix(colon + 1);
  if (const auto collective = find_collective(name)) return collective;
  std::set<std::string_view> names;
  for (const Meaning& meaning : kMeanings) names.insert(meaning.name);
  refuse("collective", name, names);
}

std::optional<Route> take_route(std::string_view& entry) {
  const std::size_t slash = entry.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const std::string_view name = entry.substr(slash + 1);
  entry = entry.substr(0, slash);
  for (const Route route : kRoutes)
    if (name_of(route) == name) return route;
  refuse("route", name, kRouteNames);
}

}  // namespace

Preferences parse_preferences(std::string_view text) {
  Preferences preferences{};
  for (std::string_view entry : split(text, ',')) {
    const auto collective = take_collective(entry);
    const auto route = take_route(entry);
    std::set<std::string_view> names{kAnyAlgorithm};
    for (const Algorithm& algorithm : algorithms()) {
      if (collective && algorithm.collective != *collective) continue;
      names.insert(algorithm.name);
      Preference& preference = preferences[static_cast<std::size_t>(algorithm.collective)];
      if (entry == kAnyAlgorithm) preference = {{}, route};
      if (entry == algorithm.name) preference = {algorithm.name, route};
    }
    if (!names.contains(entry)) refuse("algorithm", entry, names);
  }
  return preferences;
}

}  // namespace tutti::core
