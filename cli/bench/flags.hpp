#pragma once

#include <tutti/moe.h>

#include "cli/bench/bench.hpp"
#include "cli/run/flags.hpp"

namespace tutti::cli {

inline constexpr int kManyTimes = 1'000'000'000;

inline CLI::App* add_model_bench(CLI::App& bench, MeasuringJob& job, const CommandLine& line,
                                 const char* name, const char* help) {
  CLI::App* command = bench.add_subcommand(name, help);
  add_measuring_job(*command, job, line);
  command->callback([&bench, command] {
    for (const CLI::Option* option : bench.get_options())
      if (option->count() > 0 && !option->get_group().empty())
        throw CLI::ValidationError(option->get_name(), "put the options after " + command->get_name());
  });
  return command;
}

inline Subcommand add_expert_bench(CLI::App& bench, MeasuringJob& job, const CommandLine& line) {
  const auto options = std::make_shared<ExpertBenchOptions>();
  CLI::App* command =
      add_model_bench(bench, job, line, "moe", "Time dispatch, a stand-in expert and combine");
  const auto add = [&](const char* names, auto& value, const char* help, int most) {
    return command->add_option(names, value, help)->capture_default_str()->check(CLI::Range(1, most));
  };
  add("--tokens", options->tokens, "Of each rank", TUTTI_MOE_MAX_LENGTH)->delimiter(',');
  add("--hidden", options->hidden, "Columns of a token", TUTTI_MOE_MAX_LENGTH);
  add("--experts", options->experts, "On all ranks", TUTTI_MOE_MAX_EXPERTS);
  add("--top-k", options->top_k, "Experts that a token chooses", TUTTI_MOE_MAX_CHOICES);
  command->add_option("-d,--datatype", options->type, "bfloat16, half or float")->capture_default_str();
  command->add_flag("--presum", options->presum, "Sum on the experts' ranks first");
  command->add_flag("--copy", options->copies, "The experts write into memory of their own, not the window");
  command->footer("Example: tutti bench moe -n 4 --tokens 8,128");
  return {command, [&job, options] { return bench_experts(job, *options); }};
}

inline Subcommand add_decode_bench(CLI::App& bench, MeasuringJob& job, const CommandLine& line) {
  const auto options = std::make_shared<DecodeBenchOptions>();
  CLI::App* command =
      add_model_bench(bench, job, line, "decode", "Replay a tensor-parallel decoder's all-reduces");
  command->get_option("--ranks")->description(
      "Ranks to start (default: join the launcher's job, or else 2, 4, 8 and 16)");
  command->add_option("--calls", options->calls, "For each token")
      ->capture_default_str()
      ->check(CLI::Range(1, 100'000));
  command->add_option("-s,--size", options->bytes, "Of each call")
      ->capture_default_str()
      ->transform(byte_size())
      ->type_name("SIZE");
  command->footer("Example: tutti bench decode");
  return {command, [&job, options] { return bench_decoding(job, *options); }};
}

inline Subcommand add_bench(CLI::App& app, const CommandLine& line) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App* command = app.add_subcommand("bench", "Time a collective and verify its results");
  const auto add = [&](const char* names, auto& value, const char* help) {
    return command->add_option(names, value, help)->capture_default_str();
  };
  const auto add_size = [&](const char* names, std::size_t& value, const char* help) {
    return add(names, value, help)->transform(byte_size())->type_name("SIZE");
  };

  command->add_option("operation", options->operation, "A collective, such as all_reduce, or sendrecv");
  command->add_option("--plan", options->plan_file, "Prove this plan file, JSON or MSCCL's XML, and time it")
      ->type_name("FILE");
  add_measuring_job(*command, options->job, line);
  add_size("-b,--minbytes", options->min_bytes, "First size");
  add_size("-e,--maxbytes", options->max_bytes, "Last size");
  CLI::Option* step = add_size("-i,--stepbytes", options->step_bytes, "Add this to the size at each step");
  add("-f,--stepfactor", options->step_factor, "Multiply the size by this at each step")
      ->check(CLI::Range(2, 1024))
      ->excludes(step);
  add("--iters", options->iterations, "Timed iterations")->check(CLI::Range(1, kManyTimes));
  add("-w,--warmup_iters", options->warmup, "Untimed iterations")->check(CLI::Range(0, kManyTimes));
  add("-m,--agg_iters", options->aggregated, "Calls grouped in each iteration")->check(CLI::Range(1, 10'000));
  add("-N,--run_cycles", options->cycles, "Times to repeat the whole table")
      ->check(CLI::Range(1, kManyTimes));
  add("-o,--op", options->op, "sum, prod, min, max, avg, mulsum, and, or, xor or all");
  std::string types;
  for (const core::TypeInfo& type : core::kTypes) types += fmt::format("{}, ", type.label);
  add("-d,--datatype", options->type, (types + "or all").c_str());
  add("-r,--root", options->root, "A rank, or all");
  add("-c,--check", options->check, "Verified calls at each size")->check(CLI::Range(0, kManyTimes));
  add("-a,--average", options->average, "Report 0: rank 0, 1: the mean, 2: the fastest, 3: the slowest")
      ->check(CLI::Range(0, 3));
  add("-z,--blocking", options->blocking, "1: blocking calls, 0: calls on a stream")->check(CLI::Range(0, 1));
  add("-R,--local_register", options->registration, "0: plain memory, 1: shareable memory, 2: windows")
      ->check(CLI::Range(0, 2));
  add("-u,--unalign", options->misalignment, "Elements by which the buffers are offset")
      ->check(CLI::Range(0, 4096));
  add("-T,--timeout", options->timeout_seconds, "Overrides TUTTI_TIMEOUT")
      ->check(CLI::Range(0.0, double{kManyTimes}));
  command->add_option("-J,--json,--output_file", options->json_file,
                      "Also write the results to this JSON file");
  command->add_option("--csv", options->csv_file, "Also write the results to this CSV file");
  command->add_option("-g,--ngpus", "Accepted if 1")->check(CLI::IsMember({"1"}));
  command->add_option("-t,--nthreads", "Accepted if 1")->check(CLI::IsMember({"1"}));
  for (const char* names : {"-p,--parallel_init", "-G,--cudagraph", "-C,--report_cputime"})
    command->add_option(names, "Accepted if 0")->check(CLI::IsMember({"0"}));
  command->footer("Example: tutti bench all_reduce -n 2 -b 8 -e 64M");
  const Subcommand experts = add_expert_bench(*command, options->job, line);
  const Subcommand decoding = add_decode_bench(*command, options->job, line);
  return {command, [options, experts, decoding] {
            if (experts.parser->parsed()) return experts.execute();
            return decoding.parser->parsed() ? decoding.execute() : bench(*options);
          }};
}

}  // namespace tutti::cli
