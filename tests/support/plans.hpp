// Built-in plans by name.
#pragma once

#include <string_view>

#include "base/text.hpp"
#include "check/builtin.hpp"

namespace tutti::test {

inline core::Topology hosts(std::string_view layout) { return {.cluster = core::Cluster::parse(layout)}; }
inline core::Topology network(int ranks) { return {.cluster = core::Cluster(ranks), .shares_memory = false}; }

// "mesh+ring"
inline core::Combination levels(std::string_view names) {
  core::Combination families;
  for (const std::string_view name : core::split(names, '+')) families.push_back(core::find_family(name));
  return families;
}

inline core::Plans builtin(core::Collective collective, const core::Algorithm& algorithm,
                           const core::Topology& topology, core::Route route = core::Route::staged) {
  return plans_of_all(*core::Composition::make(algorithm, collective, 0, route, topology));
}

template <class Visit>
void for_each_collective(Visit visit) {
  for (std::size_t index = 0; index < core::kMeanings.size(); ++index)
    visit(static_cast<core::Collective>(index));
}

}  // namespace tutti::test
