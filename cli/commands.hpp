// The subcommands. Each returns its exit status, or throws.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tutti::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kBadUsage = 2;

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
  std::vector<std::string> command;
};

struct BenchOptions {
  std::string operation;
  JobShape shape;
  std::size_t min_bytes = 8;
  std::size_t max_bytes = std::size_t{64} << 20;
  std::size_t step_bytes = 0;
  std::size_t step_factor = 2;
  int iterations = 20;
  int warmup = 5;
  int aggregated = 1;
  int cycles = 1;
  std::string op = "sum";
  std::string type = "float";
  std::string root = "0";
  int check = 1;
  int average = 1;
  int blocking = 1;
  int registration = 0;
  std::size_t misalignment = 0;
  double timeout_seconds = 0;
  std::string json_file;
  std::string csv_file;
  // Set in the ranks that `tutti bench -n` starts, which get `arguments` again.
  bool launched = false;
  std::vector<std::string> arguments;
};

struct CheckOptions {
  std::vector<int> ranks;
  std::vector<std::string> hosts;
  std::string file;
};

int run(const RunOptions& options);
int bench(const BenchOptions& options);
int check(const CheckOptions& options);

}  // namespace tutti::cli
