#pragma once

#include "cli/check/report.hpp"

namespace tutti::cli {

// `subject` says what was being proved. The sizes and the topology turn blocks into bytes.
Json to_json(const core::Refutation& refutation, const std::string& subject, const core::CallSizes& sizes,
             const core::Topology& topology);
// In the manner of a compiler.
std::string render_refutation(const Json& refutation);

// Runs `work` on the scenario. A refutation on the way is printed, and gives the exit status.
int with_scenario(const ScenarioOptions& options, bool as_json,
                  const std::function<int(const Scenario&)>& work);

}  // namespace tutti::cli
