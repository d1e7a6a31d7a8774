// `tutti explain` says which algorithm a call gets, and why.
#pragma once

#include <string>
#include <vector>

#include "cli/check/check.hpp"

namespace tutti::cli {

struct ExplainOptions {
  ScenarioOptions scenario;
  bool all = false;
  bool full = false;
  // To show instead of one of each role.
  std::vector<int> ranks;
  std::string svg_file;
  std::string trace_file;
};

int explain(const ExplainOptions& options);

}  // namespace tutti::cli
