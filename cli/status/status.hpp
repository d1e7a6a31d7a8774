// `tutti status` shows the live jobs of this host.
#pragma once

#include <cstddef>

#include "cli/common/exit_status.hpp"

namespace tutti::cli {

struct StatusOptions {
  // 0 for all.
  int pid = 0;
  std::size_t calls = 0;
};

int status(const StatusOptions& options);

}  // namespace tutti::cli
