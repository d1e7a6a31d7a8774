// How the variants of a sweep have done.
#pragma once

#include "cli/common/printing.hpp"
#include "cli/tune/variants.hpp"

namespace tutti::cli {

struct VariantResult {
  Variant variant;
  std::vector<double> metrics{};
  // Why it is out, such as "timeout: ran for over 5 s".
  std::string fault{};
};

// The baseline comes first. "best" is null if no variant has a result.
Json ranking_of(std::vector<VariantResult> results, const SweepOptions& options);
// The ranked table, the verdict and the line to export.
void print_ranking(const Json& report);

}  // namespace tutti::cli
