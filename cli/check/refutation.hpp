#pragma once

#include "cli/check/report.hpp"
#include "cli/common/progress.hpp"

namespace tutti::cli {

// `subject` says what was being proved. The sizes and the topology turn blocks into bytes.
Json to_json(const core::Refutation& refutation, const std::string& subject, const core::CallSizes& sizes,
             const core::Topology& topology);
// In the manner of a compiler.
std::string render_refutation(const Json& refutation);

// Publishes the report that `work` makes of the scenario, or else a refutation on the way. Returns the exit
// status.
int report_on_scenario(const ScenarioOptions& options,
                       const std::function<Json(const Scenario&, ProgressLine&)>& work,
                       void (*print)(const Json&));

}  // namespace tutti::cli
