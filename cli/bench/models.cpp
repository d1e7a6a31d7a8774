// The benchmarks that replay a model's traffic.
#include <fmt/core.h>

#include "cli/bench/bench.hpp"
#include "cli/bench/expert_load.hpp"
#include "cli/bench/issue.hpp"
#include "cli/bench/report.hpp"
#include "cli/bench/sweep.hpp"
#include "cli/bench/timing.hpp"
#include "cli/common/layout.hpp"
#include "cli/common/progress.hpp"
#include "cli/run/self_launcher.hpp"

namespace tutti::cli {
namespace {

// Repeats an iteration for about this long.
constexpr core::Seconds kTimeForARow{0.5};

// The mean on the slowest rank, after a warm-up.
template <class Iteration>
double microseconds_of(const Communicator& comm, Iteration iteration) {
  const auto time = [&](int iterations) {
    comm.barrier();
    const auto start = core::Clock::now();
    for (int index = 0; index < iterations; ++index) iteration();
    double seconds = core::Seconds(core::Clock::now() - start).count() / iterations;
    comm.all_reduce(std::span(&seconds, 1), TUTTI_MAX);
    return seconds;
  };
  time(2);
  return 1e6 * time(std::clamp(static_cast<int>(kTimeForARow.count() / time(2)), 3, 100'000));
}

int time_experts(const ExpertBenchOptions& options, moe::Config config) {
  Communicator comm = Communicator::from_env();
  if (comm.rank() == 0) report_expert_heading(options, config.type, comm.size());
  ProgressLine progress(ProgressLine::Pace::stepwise);
  bool correct = true;
  for (std::size_t done = 0; const int tokens : options.tokens) {
    if (comm.rank() == 0) progress.show("timing " + counted(tokens, "token"), done++, options.tokens.size());
    config.max_tokens = tokens;
    const moe::Exchange exchange(comm, config);
    ExpertLoad load(config, comm.rank(), comm.size());
    const auto run = [&] { load.run(exchange, {options.presum, options.copies}); };
    const double microseconds = microseconds_of(comm, [&] {
      load.write_input();
      run();
    });
    const std::uint64_t wrong = count_wrong(comm, load, 2, run);
    correct &= wrong == 0;
    progress.hide();
    if (comm.rank() == 0)
      report_expert_row(tokens, 2 * load.ids().size() * load.row_bytes(), microseconds, wrong);
  }
  comm.destroy();
  return correct ? kSuccess : kFailure;
}

// As in a model, each call's input has just been written and its output is read at once.
int time_decoding(const DecodeBenchOptions& options) {
  Communicator comm = Communicator::from_env();
  const Task task{.collective = core::Collective::all_reduce,
                  .type = TUTTI_BF16,
                  .ranks = comm.size(),
                  .count = options.bytes / 2};
  std::vector<std::byte> memory(task.bytes());
  Workload data(task, comm.rank(), memory.data(), memory.data());
  const auto call = [&] { issue(comm.get(), task, data, TUTTI_SUM); };
  ProgressLine progress(ProgressLine::Pace::stepwise);
  if (comm.rank() == 0) progress.show("timing " + counted(comm.size(), "rank"));
  const double per_token = microseconds_of(comm, [&] {
    for (int index = 0; index < options.calls; ++index) {
      data.write_input();
      call();
      data.read_output();
    }
  });
  const std::uint64_t wrong = count_wrong(comm, data, 2, call);
  progress.hide();
  if (comm.rank() == 0) report_decode_row(options, comm.size(), per_token, wrong);
  comm.destroy();
  return wrong == 0 ? kSuccess : kFailure;
}

}  // namespace

int bench_experts(const MeasuringJob& job, const ExpertBenchOptions& options) {
  const moe::Config config{options.experts, options.top_k, options.hidden, 0, pick_type(options.type)};
  if (config.type != TUTTI_F32 && config.type != TUTTI_BF16 && config.type != TUTTI_F16)
    core::fail(TUTTI_INVALID_ARGUMENT, "the type is {}; tokens must be float, bfloat16 or half",
               options.type);
  if (config.top_k > config.experts)
    core::fail(TUTTI_INVALID_ARGUMENT, "--top-k is {}, but there are only {} experts", config.top_k,
               config.experts);
  const SelfLauncher ranks(job);
  return ranks.is_rank() ? time_experts(options, config) : ranks.launch("bench");
}

int bench_decoding(const MeasuringJob& job, const DecodeBenchOptions& options) {
  if (options.bytes < 2 || options.bytes > core::kGiB || options.bytes % 2 != 0)
    core::fail(TUTTI_INVALID_ARGUMENT, "the size is {}; it must be even, from 2 to 1G", options.bytes);
  const SelfLauncher first(job);
  if (!job.launched && first.writes_files()) report_decode_heading(options);
  if (first.is_rank()) return time_decoding(options);
  if (job.shape.ranks || !job.shape.hosts.empty()) return first.launch("bench");
  for (const int ranks : {2, 4, 8, 16})
    if (const int status = SelfLauncher(job, ranks).launch("bench"); status != kSuccess) return status;
  return kSuccess;
}

}  // namespace tutti::cli
