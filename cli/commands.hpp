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

// The ranks of a subcommand that measures.
struct MeasuringJob {
  JobShape shape;
  // Set in the ranks that it starts, which get `arguments` again.
  bool launched = false;
  std::vector<std::string> arguments;
};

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

// A call and a topology.
struct ScenarioOptions {
  // An operation, or a plan file.
  std::string subject;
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
};

struct CheckOptions {
  ScenarioOptions scenario;
  bool list = false;
  bool steps = false;
  bool traffic = false;
  std::optional<int> rank;
  bool json = false;
};

struct ExplainOptions {
  ScenarioOptions scenario;
  bool all = false;
  bool json = false;
  std::string svg_file;
  std::string trace_file;
};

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

struct StatusOptions {
  // 0 for all.
  int pid = 0;
  std::size_t calls = 0;
};

struct TraceOptions {
  std::string folder;
  std::string chrome_file;
  // From 1. Empty for the latest.
  std::optional<std::size_t> run;
};

struct DoctorOptions {
  // Set in the ranks of its self-test.
  bool launched = false;
};

int run(const RunOptions& options);
int bench(BenchOptions options);
int bench_experts(const MeasuringJob& job, const ExpertBenchOptions& options);
int bench_decoding(const MeasuringJob& job, const DecodeBenchOptions& options);
int check(const CheckOptions& options);
int explain(const ExplainOptions& options);
int tune(const TuneOptions& options);
int status(const StatusOptions& options);
int trace(const TraceOptions& options);
int doctor(const DoctorOptions& options);

}  // namespace tutti::cli
