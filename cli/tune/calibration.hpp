// Fits the simulator's costs to measured times.
#pragma once

#include "cli/tune/comparison.hpp"

namespace tutti::cli {

struct Sample {
  Result result;
  core::CallSizes sizes;
};

// Of |simulated - measured| / measured.
struct Errors {
  double median;
  double ninth_decile;
};

// Without a model, each sample gets the built-in costs of the distance that it was timed at.
Errors errors_of(const core::MachineModel* model, std::span<const Sample> samples);
core::MachineModel calibrate(std::span<const Sample> samples);

}  // namespace tutti::cli
