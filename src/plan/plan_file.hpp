// Blueprints as JSON. docs/workbench.md describes the format.
#pragma once

#include "base/json_file.hpp"
#include "plan/blueprint.hpp"

namespace tutti::core {

inline constexpr int kPlanFileVersion = 1;
inline constexpr std::size_t kMaxPlanFileBytes = 128 * kMiB;

Blueprint blueprint_from_json(const JsonValue& root);
std::string to_json(const Blueprint& blueprint);

}  // namespace tutti::core
