// What a plan needs and does, for people and for scripts.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/check/candidate.hpp"

namespace tutti::cli {

using Json = nlohmann::ordered_json;

// Of what --json prints.
inline constexpr int kReportVersion = 1;

// Its size, its order, and the memory and connections that the neediest rank uses.
Json needs_of(const ChosenPlan& chosen, const Scenario& scenario);
// For each rank or just that one: its steps, and whom it exchanges how many bytes with in each phase. Both
// are for the first round.
Json steps_of(const ChosenPlan& chosen, const Scenario& scenario, std::optional<int> only);
Json exchanges_of(const ChosenPlan& chosen, const Scenario& scenario, std::optional<int> only);

// "the cost model", or whoever else has chosen it.
std::string chooser_of(const ChosenPlan& chosen, const Scenario& scenario);

void print_json(const Json& document);

}  // namespace tutti::cli
