#include "cli/tune/calibration.hpp"

#include <cmath>

namespace tutti::cli {
namespace {

using core::MachineModel;

constexpr std::chrono::seconds kLongestFit{8};
constexpr std::size_t kMostFittedSamples = 300;
// Holds a cost that the samples say little about near its default.
constexpr double kPullOfDefaults = 0.002;

// A search along one cost at a time would get stuck in the creases of a plain absolute value.
constexpr double kSmoothing = 0.1;

double ratio_for(const MachineModel& model, const Sample& sample) {
  const core::Plans& plans = sample.result.candidate->plans;
  return simulate_nanoseconds({plans.separate, plans.topology, sample.sizes, sample.result.geometry}, model) /
         1e3 / sample.result.microseconds;
}

// Absolute logarithms, so that an outlier counts for little and a short call for as much as a long one.
double loss_of(const MachineModel& model, std::span<const Sample> samples) {
  const std::size_t stride = core::divide_up(samples.size(), kMostFittedSamples);
  double loss = 0;
  for (std::size_t index = 0; index < samples.size(); index += stride)
    loss += std::hypot(std::log(ratio_for(model, samples[index])), kSmoothing);
  loss *= static_cast<double>(stride) / static_cast<double>(samples.size());
  for (const core::Parameter& parameter : core::kParameters)
    loss += kPullOfDefaults * std::abs(std::log(model.*parameter.field / MachineModel().*parameter.field));
  return loss;
}

}  // namespace

Errors errors_of(const MachineModel* model, std::span<const Sample> samples) {
  std::vector<double> errors;
  for (const Sample& sample : samples)
    errors.push_back(
        std::abs(ratio_for(model != nullptr ? *model : built_in_costs(sample.result.distance), sample) - 1));
  std::ranges::sort(errors);
  return {errors[errors.size() / 2], errors[errors.size() * 9 / 10]};
}

// One cost at a time, by ever smaller factors.
MachineModel calibrate(std::span<const Sample> samples) {
  const auto deadline = core::Clock::now() + kLongestFit;
  MachineModel best;
  double least = loss_of(best, samples);
  for (const double factor :
       {1.5, 1.5, 1.2, 1.2, 1.2, 1.1, 1.1, 1.1, 1.05, 1.05, 1.05, 1.05, 1.05, 1.02, 1.02, 1.02}) {
    for (const core::Parameter& parameter : core::kParameters) {
      for (const double change : {factor, 1 / factor}) {
        for (MachineModel trial = best; core::Clock::now() < deadline; best = trial) {
          trial.*parameter.field *= change;
          const double loss = loss_of(trial, samples);
          if (loss >= least) break;
          least = loss;
        }
      }
    }
  }
  return best;
}

}  // namespace tutti::cli
