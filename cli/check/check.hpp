// `tutti check` proves plans.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/common/exit_status.hpp"

namespace tutti::cli {

// A call and a topology.
struct ScenarioOptions {
  // An operation, or a plan file.
  std::string subject;
  // What else the subcommand takes there, to suggest for a misspelt one.
  std::vector<std::string_view> other_subjects;
  std::vector<int> ranks;
  std::vector<std::string> hosts;
  std::string rank_table;
  std::vector<std::string> links;
  int cores = 0;
  bool here = false;
  std::size_t staging = 0;
  std::string algorithm;

  std::string type = "float";
  std::string op = "sum";
  std::optional<int> root;
  std::size_t size = std::size_t{1} << 20;
  std::optional<std::size_t> count;
  std::string counts;
  std::string sends;
  std::string receives;
  bool in_place = false;
  bool mapped = false;
  bool near = false;
};

struct CheckOptions {
  ScenarioOptions scenario;
  bool list = false;
  bool steps = false;
  bool traffic = false;
  std::optional<int> rank;
};

int check(const CheckOptions& options);

}  // namespace tutti::cli
