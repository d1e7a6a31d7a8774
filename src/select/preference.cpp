#include "select/preference.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "algorithms/levels.hpp"
#include "base/error.hpp"
#include "base/suggestion.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

using Names = std::vector<std::string_view>;

constexpr std::string_view kVariable = "TUTTI_ALGO";
constexpr std::array<std::string_view, kMaxLevels + 1> kSlicings{"sliced=0", "sliced=1", "sliced=2",
                                                                 "sliced=3"};
constexpr std::string_view kAnyFamily = "auto";
constexpr auto kSwitches = std::to_array<Word<bool Preference::*>>({{"pipelined", &Preference::pipelined},
                                                                    {"domains", &Preference::by_domains},
                                                                    {"pushed", &Preference::pushed}});

[[noreturn]] void refuse(std::string_view source, std::string_view kind, std::string_view name,
                         const Names& choices) {
  fail(TUTTI_INVALID_ARGUMENT, "{} names the {} '{}'; choose from {}{}", source, kind,
       printable(std::string(name), 60), fmt::format("{}", fmt::join(choices, ", ")),
       did_you_mean(name, choices));
}

std::optional<Collective> take_collective(std::string_view& entry) {
  const std::size_t colon = entry.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view name = entry.substr(0, colon);
  entry.remove_prefix(colon + 1);
  if (const auto collective = find_collective(name)) return collective;
  refuse(kVariable, "collective", name, Names(kCollectiveNames.begin(), kCollectiveNames.end()));
}

// What the literature and other libraries call them.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"direct", "mesh"}, {"nb", "bruck"}, {"hdr", "halving_doubling"}});

const Family* family_named(std::string_view name, std::string_view source) {
  for (const auto& [other, own] : kOtherNames)
    if (name == other) name = own;
  if (const Family* family = find_family(name); family != nullptr || name == kAnyFamily) return family;
  Names names{kAnyFamily};
  for (const Family& family : families()) names.push_back(family.name);
  refuse(source, "algorithm", name, names);
}

void add_qualifier(Preference& preference, std::string_view word, std::string_view source) {
  if (const auto field = look_up(kSwitches, word)) {
    preference.** field = true;
  } else if (const auto* route = std::ranges::find(kRouteNames, word); route != kRouteNames.end()) {
    preference.route = kRoutes[route - kRouteNames.begin()];
  } else if (const auto* slicing = std::ranges::find(kSlicings, word); slicing != kSlicings.end()) {
    preference.sliced_levels = slicing - kSlicings.begin();
  } else {
    Names names(kRouteNames.begin(), kRouteNames.end());
    for (const auto& known : kSwitches) names.push_back(known.spelling);
    names.insert(names.end(), kSlicings.begin(), kSlicings.end());
    refuse(source, "route", word, names);
  }
}

}  // namespace

Preference parse_preference(std::string_view entry, std::string_view source) {
  const std::size_t slash = std::min(entry.find('/'), entry.size());
  Preference preference;
  for (const std::string_view name : split(entry.substr(0, slash), '+'))
    preference.levels.push_back(family_named(name, source));
  if (preference.levels.empty() || preference.levels.size() > kMaxLevels ||
      std::ranges::count(entry, '+') >= std::ssize(preference.levels))
    fail(TUTTI_INVALID_ARGUMENT, "{} has the entry '{}'; name one to three algorithms, as in mesh+ring",
         source, entry);
  if (std::ranges::count(preference.levels, nullptr) == std::ssize(preference.levels))
    preference.levels.clear();
  for (const std::string_view word : split(entry.substr(slash), '/')) add_qualifier(preference, word, source);
  return preference;
}

Preferences parse_preferences(std::string_view text) {
  Preferences preferences{};
  for (std::string_view entry : split(text, ',')) {
    if (const auto collective = take_collective(entry))
      preferences[static_cast<std::size_t>(*collective)] = parse_preference(entry, kVariable);
    else
      preferences.fill(parse_preference(entry, kVariable));
  }
  return preferences;
}

}  // namespace tutti::core
