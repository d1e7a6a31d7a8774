#include "tuning/sweeper.hpp"
#include "tuning/table_maker.hpp"

namespace tutti::cli {

int tune(const TuneOptions& options) {
  return options.sweep.command.empty() ? make_table(options) : sweep_settings(options.sweep);
}

}  // namespace tutti::cli
