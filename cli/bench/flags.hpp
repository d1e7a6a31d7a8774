#pragma once

#include <fmt/ranges.h>
#include <tutti/moe.h>

#include "cli/bench/bench.hpp"
#include "cli/common/task.hpp"
#include "cli/run/flags.hpp"

namespace tutti::cli {

inline constexpr int kManyTimes = 1'000'000'000;

inline void add_model_job(CLI::App& command, MeasuringJob& job, const CommandLine& line) {
  add_measuring_job(command, job, line);
  add_json_flag(command);
  command.callback([&command] {
    for (const CLI::Option* option : command.get_parent()->get_options())
      if (option->count() > 0 && !option->get_group().empty())
        throw CLI::ValidationError(option->get_name(), "put the options after " + command.get_name());
  });
}

inline Subcommand add_expert_bench(CLI::App& bench, MeasuringJob& job, const CommandLine& line) {
  const auto options = std::make_shared<ExpertBenchOptions>();
  CLI::App& command = add_command(
      bench, "moe", "Time the dispatch and combine of a mixture-of-experts layer",
      {.usages = {"[OPTIONS]"},
       .details = {"The time includes an expert that reads and writes every row. The results are verified."},
       .examples = {"tutti bench moe -n 4 --tokens 8,128"}});
  const OptionGroup model(command, "The layer");
  model
      .option("--tokens", "N,N,...", options->tokens,
              "The tokens of each rank. Each number gives a row of the table")
      ->default_str(fmt::format("{}", fmt::join(options->tokens, ",")))
      ->check(between<int>(1, TUTTI_MOE_MAX_LENGTH))
      ->delimiter(',');
  model.number("--hidden", options->hidden, 1, TUTTI_MOE_MAX_LENGTH, "The hidden size");
  model.number("--experts", options->experts, 1, TUTTI_MOE_MAX_EXPERTS,
               "The number of experts on all ranks together");
  model.number("--top-k", options->top_k, 1, TUTTI_MOE_MAX_CHOICES,
               "The number of experts that each token goes to");
  model.text("-d,--datatype", "TYPE", options->type, "The element type: bfloat16, half or float");
  model.flag("--presum", options->presum,
             "Sum a token's outputs on the experts' rank before sending them back");
  model.flag("--copy", options->copies, "Let the experts write into private memory instead of the window");
  add_model_job(command, job, line);
  return {&command, [&job, options] { return bench_experts(job, *options); }};
}

inline Subcommand add_decode_bench(CLI::App& bench, MeasuringJob& job, const CommandLine& line) {
  const auto options = std::make_shared<DecodeBenchOptions>();
  CLI::App& command = add_command(bench, "decode", "Time the all-reduces of tensor-parallel decoding",
                                  {.usages = {"[OPTIONS]"},
                                   .details = {"The defaults are the bf16 all-reduces that Qwen3-235B makes "
                                               "for one token. The results are verified."},
                                   .examples = {"tutti bench decode"}});
  const OptionGroup model(command, "The model");
  model.number("--calls", options->calls, 1, 100'000, "The all-reduces for each token");
  model.size("-s,--size", options->bytes, "The bytes in each all-reduce");
  add_model_job(command, job, line);
  command.get_option("--ranks")->description(
      "The number of ranks to start (default: join the launcher's job, or else 2, 4, 8 and 16 in turn)");
  return {&command, [&job, options] { return bench_decoding(job, *options); }};
}

inline void add_bench_calls(CLI::App& command, BenchOptions& options) {
  const OptionGroup sizes(command, "Message sizes");
  sizes.size("-b,--minbytes", options.min_bytes, "The first size, in bytes or with K, M or G");
  sizes.size("-e,--maxbytes", options.max_bytes, "The last size");
  CLI::Option* factor =
      sizes.number("-f,--stepfactor", options.step_factor, 2, 1024, "Multiply the size by this at each step");
  sizes.size("-i,--stepbytes", options.step_bytes, "Add this to the size at each step instead")
      ->excludes(factor);

  const OptionGroup call(command, "The call");
  call.text("-d,--datatype", "TYPE", options.type, "The element type: " + type_choices() + ", or all");
  call.text("-o,--op", "OP", options.op, "The reduction: " + operator_choices() + ", or all");
  call.text("-r,--root", "RANK", options.root, "The root of a rooted collective, or all");
  call.option("--plan", "FILE", options.plan_file,
              "Prove this plan file, in JSON or MSCCL's XML, and time it. It gives the operation, the ranks "
              "and the root");
  call.number("-z,--blocking", options.blocking, 0, 1,
              "1 for blocking calls, 0 for asynchronous calls on a stream");
  call.number("-R,--local_register", options.registration, 0, 2,
              "0 for ordinary memory, 1 for shareable buffers, 2 for windows");
  call.number("-u,--unalign", options.misalignment, 0, 4096, "Offset the buffers by this many elements");
}

inline void add_bench_method(CLI::App& command, BenchOptions& options) {
  const OptionGroup method(command, "Measurement");
  method.number("--iters", options.iterations, 1, kManyTimes,
                "Timed iterations at each size; this is -n in nccl-tests");
  method.number("-w,--warmup_iters", options.warmup, 0, kManyTimes, "Untimed iterations before those");
  method.number("-m,--agg_iters", options.aggregated, 1, 10'000, "The calls to group in each iteration");
  method.number("-N,--run_cycles", options.cycles, 1, kManyTimes, "How many times to run the whole table");
  method.number("-c,--check", options.check, 0, kManyTimes, "The calls to verify at each size");
  method.number(
      "-a,--average", options.average, 0, 3,
      "Whose time to report: 0 for rank 0, 1 for the mean, 2 for the fastest rank, 3 for the slowest");
  method
      .option("-T,--timeout", "SECONDS", options.timeout_seconds,
              "How long a call may make no progress (default: TUTTI_TIMEOUT)")
      ->check(between(0.0, double{kManyTimes}));

  const OptionGroup output(command, kOutputGroup);
  add_json_flag(command);
  output.option("-J,--output_file", "FILE", options.json_file, "Also write the results to this JSON file");
  output.option("--csv", "FILE", options.csv_file, "Also write the results to this CSV file");

  const OptionGroup ignored(command, "Accepted for scripts that were written for nccl-tests");
  for (const char* names : {"-g,--ngpus", "-t,--nthreads"})
    ignored.option(names, "1", "No effect")->check(one_of({"1"}));
  for (const char* names : {"-p,--parallel_init", "-G,--cudagraph", "-C,--report_cputime"})
    ignored.option(names, "0", "No effect")->check(one_of({"0"}));
}

inline Subcommand add_bench(CLI::App& app, const CommandLine& line) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App& command =
      add_command(app, "bench", "Time a collective and verify its results",
                  {.usages = {"OPERATION [OPTIONS]", "--plan FILE [OPTIONS]", "SUBCOMMAND [OPTIONS]"},
                   .details = {"The options and columns are those of nccl-tests, except that -n is the "
                               "number of ranks. It starts its "
                               "own ranks, unless a launcher has started it."},
                   .examples = {"tutti bench all_reduce -n 2 -b 8 -e 64M"}});
  OptionGroup(command, "Arguments").option("operation", "OPERATION", options->operation, operation_choices());
  add_measuring_job(command, options->job, line);
  add_bench_calls(command, *options);
  add_bench_method(command, *options);
  const Subcommand experts = add_expert_bench(command, options->job, line);
  const Subcommand decoding = add_decode_bench(command, options->job, line);
  return {&command, [options, experts, decoding] {
            if (experts.parser->parsed()) return experts.execute();
            return decoding.parser->parsed() ? decoding.execute() : bench(*options);
          }};
}

}  // namespace tutti::cli
