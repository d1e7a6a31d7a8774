#pragma once

#include <optional>

#include "check/checker.hpp"

namespace tutti::core {

// What can be judged from one rank's steps alone: their bounds, and their use of the staging contract.
std::optional<Refutation> refute_alone(const Plan& plan, const Outline& outline, int rank);

// "step 3 of rank 1 (post stage 2)"
std::string name_step(const Plan& plan, int rank, std::size_t index, int lap);

}  // namespace tutti::core
