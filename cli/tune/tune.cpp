#include "cli/tune/tune.hpp"
#include "base/error.hpp"
#include "cli/common/variables.hpp"
#include "cli/tune/sweep.hpp"
#include "cli/tune/table.hpp"

namespace tutti::cli {

int tune(const TuneOptions& options) {
  // The results would be taken for those of a setting that was never in force.
  for (const auto& [variable, value] : environment_variables())
    if (const std::string misspelling = misspelling_in(variable);
        variable.starts_with("TUTTI_") && !misspelling.empty() && !likely_meant(variable).empty())
      throw core::Error(TUTTI_INVALID_ARGUMENT, misspelling);
  return options.sweep.command.empty() ? make_table(options) : sweep_settings(options.sweep);
}

}  // namespace tutti::cli
