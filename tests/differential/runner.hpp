// Runs one rank's calls on the library.
#pragma once

#include "model.hpp"

namespace differential {

// By round, and then by world rank.
using Expectations = std::vector<std::vector<Expectation>>;

// Returns the first difference from the model, or an empty text. It throws if a call fails.
std::string run_rank(const Program& program, const Expectations& expectations, const tutti_id& id, int rank);

}  // namespace differential
