// What a plan needs and does, for people and for scripts.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/check/candidate.hpp"
#include "cli/common/printing.hpp"

namespace tutti::cli {

// Its size, its order, and the memory and connections that the neediest rank uses.
Json needs_of(const ChosenPlan& chosen, const Scenario& scenario);
// For each rank or just that one: its steps, and whom it exchanges how many bytes with in each phase. Both
// are for the first round.
Json steps_of(const ChosenPlan& chosen, const Scenario& scenario, std::optional<int> only);
Json exchanges_of(const ChosenPlan& chosen, const Scenario& scenario, std::optional<int> only);

// A block that a rank sends to another rank, or receives from it. Phases count from 0.
struct BlockMove {
  int phase;
  int peer;
  bool is_sent;
  std::size_t bytes;
};
// Those of the first round of `geometry`.
std::vector<BlockMove> moves_of(int rank, const ChosenPlan& chosen, const Scenario& scenario,
                                const core::Geometry& geometry);
// As if the call were one round.
core::Geometry whole_call(const core::Outline& outline, const Scenario& scenario);

// "the cost model", or whoever else has chosen it.
std::string chooser_of(const ChosenPlan& chosen, const Scenario& scenario);

}  // namespace tutti::cli
