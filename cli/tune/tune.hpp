// `tutti tune` writes a tuning table, or sweeps settings over a command.
#pragma once

#include <string>
#include <vector>

#include "cli/run/self_launcher.hpp"

namespace tutti::cli {

struct SweepOptions {
  std::vector<std::string> command;
  std::vector<std::string> grids;
  std::vector<std::string> sets;
  std::vector<std::string> base;
  std::string metric;
  bool higher = false;
  bool lower = false;
  std::string compared;
  bool compares_nothing = false;
  int warmup = 1;
  int repeats = 5;
  double timeout_seconds = 3600;
  std::string csv_file;
};

struct TuneOptions {
  MeasuringJob job;
  std::vector<std::string> operations;
  std::size_t min_bytes = 8;
  std::size_t max_bytes = std::size_t{32} << 20;
  std::string table_file = "tutti-tuning.json";
  SweepOptions sweep;
};

int tune(const TuneOptions& options);

}  // namespace tutti::cli
