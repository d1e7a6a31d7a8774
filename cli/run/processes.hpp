#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <map>
#include <string>
#include <vector>

#include "cli/common/cores.hpp"

namespace tutti::cli {

struct Launch {
  std::vector<std::string> command;
  // None leaves the process unbound.
  Cores cores;
  // Standard input, output and error.
  std::array<int, 3> streams;
  sigset_t signal_mask;
  // On top of this process's own.
  std::map<std::string, std::string> variables{};
};

// The process inherits the environment, and is killed if this one ends.
pid_t spawn(const Launch& launch);

// Replaces this process with the program.
[[noreturn]] void become(std::vector<std::string> command,
                         const std::map<std::string, std::string>& variables);

// This process's children, their children and so on.
std::vector<pid_t> descendants();

// "exited with status 3", from a wait status.
std::string describe_end(int status);

}  // namespace tutti::cli
