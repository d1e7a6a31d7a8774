// `tutti run` starts the ranks of a job on this host, and supervises them.
#pragma once

#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/common/exit_status.hpp"

namespace tutti::cli {

// Which ranks of which hosts to start.
struct JobShape {
  std::optional<int> ranks{};
  std::string hosts{};
  std::optional<int> host_index{};
  std::string meeting{};
  bool bind = true;
};

struct RunOptions {
  JobShape shape;
  bool tag_output = false;
  bool keep_going = false;
  bool compat = false;
  bool replace_gloo = false;
  std::vector<std::string> command;
  // Where the ranks' standard output goes.
  int output = STDOUT_FILENO;
};

int run(const RunOptions& options);

}  // namespace tutti::cli
