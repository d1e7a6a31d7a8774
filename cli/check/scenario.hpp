// One call on one topology, as `tutti check` and `tutti explain` are told of it.
#pragma once

#include "check/builtin.hpp"
#include "cli/check/check.hpp"
#include "plan/blueprint.hpp"
#include "select/selector.hpp"
#include "select/simulator.hpp"

namespace tutti::cli {

struct Scenario {
  // "all_reduce of 256 f32 (sum)"
  std::string describe_call() const;
  // The same call where the environment gives other settings.
  Scenario with(core::Settings other) const;

  ScenarioOptions options;
  core::Settings settings;
  core::Topology topology;
  core::Links links;
  // Only a table for this shape steers selection, but any gives its model.
  std::optional<core::Tuning> tuning;
  core::Demand demand;
  core::CallSizes sizes;
  std::shared_ptr<const core::Blueprint> blueprint;
  // Sends and receives, which stand here as an uneven all-to-all.
  bool is_batch = false;
};

// The layouts that the options name.
std::vector<core::Cluster> clusters_of(const ScenarioOptions& options);

// Throws Refuted for a plan file or a batch that is wrong whatever the topology.
Scenario scenario_of(const ScenarioOptions& options);

}  // namespace tutti::cli
