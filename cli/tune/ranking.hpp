// How the variants of a sweep have done.
#pragma once

#include "cli/tune/variants.hpp"

namespace tutti::cli {

struct VariantResult {
  Variant variant;
  std::vector<double> metrics{};
  // Why it is out, such as "timeout: ran for over 5 s".
  std::string fault{};
};

// Prints the ranked table, the verdict and the line to export. The baseline comes first. Says whether any
// variant has a result.
bool print_ranking(std::vector<VariantResult> results, const SweepOptions& options);

}  // namespace tutti::cli
