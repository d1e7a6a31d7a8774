// The benchmarks that replay a model's traffic.
#include <fmt/core.h>

#include "cli/bench/bench.hpp"
#include "cli/bench/expert_load.hpp"
#include "cli/bench/issue.hpp"
#include "cli/bench/sweep.hpp"
#include "cli/bench/timing.hpp"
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
  if (comm.rank() == 0)
    fmt::print(
        "# dispatch, experts and combine{} on {} ranks: top {} of {} experts, {} columns of "
        "{}\n#{:>9}{:>13}{:>13}{:>12}{:>8}\n",
        options.presum ? " with pre-summing" : "", comm.size(), config.top_k, config.experts, config.hidden,
        core::kTypes[config.type].name, "tokens", "time (us)", "us/token", "rows GB/s", "#wrong");
  bool correct = true;
  for (const int tokens : options.tokens) {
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
    const auto both_ways = static_cast<double>(2 * load.ids().size() * load.row_bytes());
    if (comm.rank() == 0)
      fmt::print("{:>10}{:>13.1f}{:>13.2f}{:>12.2f}{:>8}\n", tokens, microseconds, microseconds / tokens,
                 both_ways / microseconds / 1e3, wrong);
  }
  comm.destroy();
  return correct ? kSuccess : kFailure;
}

void print_decode_heading(const DecodeBenchOptions& options) {
  fmt::print("# {} bf16 all-reduces of {} bytes for each token\n#{:>7}{:>12}{:>12}{:>16}{:>8}\n",
             options.calls, options.bytes, "ranks", "us/call", "ms/token", "most tokens/s", "#wrong");
  static_cast<void>(std::fflush(stdout));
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
  const double per_token = microseconds_of(comm, [&] {
    for (int index = 0; index < options.calls; ++index) {
      data.write_input();
      call();
      data.read_output();
    }
  });
  const std::uint64_t wrong = count_wrong(comm, data, 2, call);
  if (comm.rank() == 0)
    fmt::print("{:>8}{:>12.2f}{:>12.3f}{:>16.0f}{:>8}\n", comm.size(), per_token / options.calls,
               per_token / 1e3, 1e6 / per_token, wrong);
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
  if (!job.launched && first.writes_files()) print_decode_heading(options);
  if (first.is_rank()) return time_decoding(options);
  if (job.shape.ranks || !job.shape.hosts.empty()) return first.launch("bench");
  for (const int ranks : {2, 4, 8, 16})
    if (const int status = SelfLauncher(job, ranks).launch("bench"); status != kSuccess) return status;
  return kSuccess;
}

}  // namespace tutti::cli
