// `tutti trace` summarises the files that TUTTI_TRACE has written.
#pragma once

#include <optional>
#include <string>

#include "cli/common/exit_status.hpp"

namespace tutti::cli {

struct TraceOptions {
  std::string folder;
  std::string chrome_file;
  // From 1. Empty for the latest.
  std::optional<std::size_t> run;
};

int trace(const TraceOptions& options);

}  // namespace tutti::cli
