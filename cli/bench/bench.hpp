// `tutti bench` times calls and verifies their results.
#pragma once

#include <string>
#include <vector>

#include "cli/run/self_launcher.hpp"

namespace tutti::cli {

struct BenchOptions {
  std::string operation;
  std::string plan_file;
  MeasuringJob job;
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
};

struct ExpertBenchOptions {
  std::vector<int> tokens{1, 8, 128, 4096};
  std::size_t hidden = 7168;
  int experts = 256;
  int top_k = 8;
  std::string type = "bfloat16";
  bool presum = false;
  bool copies = false;
};

// Qwen3-235B has 94 layers of 4096 columns.
struct DecodeBenchOptions {
  int calls = 188;
  std::size_t bytes = 8192;
};

int bench(BenchOptions options);
int bench_experts(const MeasuringJob& job, const ExpertBenchOptions& options);
int bench_decoding(const MeasuringJob& job, const DecodeBenchOptions& options);

}  // namespace tutti::cli
