#include "cli/tune/tune.hpp"
#include "base/error.hpp"
#include "cli/common/variables.hpp"
#include "cli/tune/sweep.hpp"
#include "cli/tune/table.hpp"

namespace tutti::cli {

int tune(const TuneOptions& options) {
  // The results would be taken for those of a setting that was never in force.
  if (const std::vector<std::string> messages = misspelt_variables(); !messages.empty())
    throw core::Error(TUTTI_INVALID_ARGUMENT, messages.front());
  return options.sweep.command.empty() ? make_table(options) : sweep_settings(options.sweep);
}

}  // namespace tutti::cli
