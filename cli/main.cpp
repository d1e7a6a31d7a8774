#include <fmt/core.h>

#include <tutti/moe.h>
#include <CLI/CLI.hpp>
#include <span>
#include <tutti/error.hpp>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "commands.hpp"
#include "plan/cluster.hpp"

namespace tutti::cli {
namespace {

constexpr int kManyTimes = 1'000'000'000;
constexpr const char* kSweepGroup = "With -- COMMAND";

CLI::Validator byte_size() {
  const auto convert = [](std::string& text) -> std::string {
    const auto bytes = core::parse_bytes(text);
    if (!bytes || *bytes > core::kMaxBufferBytes)
      return fmt::format("'{}' is no size; write it like 512, 8K, 64M or 1G", text);
    text = std::to_string(*bytes);
    return "";
  };
  return {convert, ""};
}

void add_shape(CLI::App& command, JobShape& shape, const char* ranks_help) {
  command
      .add_option_function<int>(
          "-n,--ranks", [&shape](int ranks) { shape.ranks = ranks; }, ranks_help)
      ->check(CLI::Range(1, core::kMaxRanks));
  CLI::Option* hosts = command
                           .add_option("--hosts", shape.hosts,
                                       "The ranks of each host, as in 3+1, 4x2 or 2x2/2x2 (two pods); this "
                                       "machine poses as all of them")
                           ->type_name("LAYOUT");
  CLI::Option* index = command
                           .add_option_function<int>(
                               "--host-index", [&shape](int host) { shape.host_index = host; },
                               "Start only the ranks of this host, counted from 0")
                           ->check(CLI::Range(0, core::kMaxRanks - 1))
                           ->needs(hosts);
  index->needs(command.add_option("--meet", shape.meeting, "The first host's address and a free port")
                   ->type_name("HOST:PORT")
                   ->needs(index));
  command
      .add_option_function<std::string>(
          "--bind", [&shape](const std::string& how) { shape.bind = how != "none"; },
          "Give each rank its share of the cores, or not (default: cores)")
      ->check(CLI::IsMember({"cores", "none"}));
}

void add_measuring_job(CLI::App& command, MeasuringJob& job) {
  add_shape(command, job.shape, "Ranks to start (default: join the launcher's job, or else 2)");
  command.add_flag("--launched", job.launched)->group("");
}

CLI::App* add_run(CLI::App& app, RunOptions& options) {
  CLI::App* command = app.add_subcommand("run", "Start the ranks of a job on this host");
  add_shape(*command, options.shape, "How many ranks");
  command->add_flag("--tag-output", options.tag_output, "Begin each line of output with its rank");
  command->add_flag("--keep-going", options.keep_going, "Let the other ranks run on when one fails");
  command->add_flag("--compat", options.compat, "Let the program find Tutti's NCCL, RCCL and HCCL");
  command->add_option("program", "The program, followed by its arguments")->required();
  command->footer("Example: tutti run -n 8 -- ./train --epochs 3");
  return command;
}

// The program's words never go through the parser, which would read flags and lists into them.
int index_of_program(const CLI::App& run_command, std::span<char*> words) {
  const int count = static_cast<int>(words.size());
  if (count > 1 && words[1] == std::string_view("tune"))
    return std::min(count,
                    static_cast<int>(std::ranges::find(words, std::string_view("--")) - words.begin()) + 1);
  if (count < 2 || words[1] != run_command.get_name()) return count;
  for (int index = 2; index < count; ++index) {
    const std::string word = words[index];
    if (word == "--") return index + 1;
    if (!word.starts_with('-')) return index;
    const CLI::Option* option = run_command.get_option_no_throw(word);
    if (option != nullptr && option->get_items_expected_max() > 0) ++index;
  }
  return count;
}

CLI::App* add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* command = app.add_subcommand("bench", "Time a collective and verify its results");
  const auto add = [&](const char* names, auto& value, const char* help) {
    return command->add_option(names, value, help)->capture_default_str();
  };
  const auto add_size = [&](const char* names, std::size_t& value, const char* help) {
    return add(names, value, help)->transform(byte_size())->type_name("SIZE");
  };

  command->add_option("operation", options.operation, "A collective, such as all_reduce, or sendrecv");
  command->add_option("--plan", options.plan_file, "Prove this plan file, JSON or MSCCL's XML, and time it")
      ->type_name("FILE");
  add_measuring_job(*command, options.job);
  add_size("-b,--minbytes", options.min_bytes, "First size");
  add_size("-e,--maxbytes", options.max_bytes, "Last size");
  CLI::Option* step = add_size("-i,--stepbytes", options.step_bytes, "Add this to the size at each step");
  add("-f,--stepfactor", options.step_factor, "Multiply the size by this at each step")
      ->check(CLI::Range(2, 1024))
      ->excludes(step);
  add("--iters", options.iterations, "Timed iterations")->check(CLI::Range(1, kManyTimes));
  add("-w,--warmup_iters", options.warmup, "Untimed iterations")->check(CLI::Range(0, kManyTimes));
  add("-m,--agg_iters", options.aggregated, "Calls grouped in each iteration")->check(CLI::Range(1, 10'000));
  add("-N,--run_cycles", options.cycles, "Times to repeat the whole table")->check(CLI::Range(1, kManyTimes));
  add("-o,--op", options.op, "sum, prod, min, max, avg, mulsum, and, or, xor or all");
  std::string types;
  for (const core::TypeInfo& type : core::kTypes) types += fmt::format("{}, ", type.label);
  add("-d,--datatype", options.type, (types + "or all").c_str());
  add("-r,--root", options.root, "A rank, or all");
  add("-c,--check", options.check, "Verified calls at each size")->check(CLI::Range(0, kManyTimes));
  add("-a,--average", options.average, "Report 0: rank 0, 1: the mean, 2: the fastest, 3: the slowest")
      ->check(CLI::Range(0, 3));
  add("-z,--blocking", options.blocking, "1: blocking calls, 0: calls on a stream")->check(CLI::Range(0, 1));
  add("-R,--local_register", options.registration, "0: plain memory, 1: shareable memory, 2: windows")
      ->check(CLI::Range(0, 2));
  add("-u,--unalign", options.misalignment, "Elements by which the buffers are offset")
      ->check(CLI::Range(0, 4096));
  add("-T,--timeout", options.timeout_seconds, "Overrides TUTTI_TIMEOUT")
      ->check(CLI::Range(0.0, double{kManyTimes}));
  command->add_option("-J,--json,--output_file", options.json_file,
                      "Also write the results to this JSON file");
  command->add_option("--csv", options.csv_file, "Also write the results to this CSV file");
  command->add_option("-g,--ngpus", "Accepted if 1")->check(CLI::IsMember({"1"}));
  command->add_option("-t,--nthreads", "Accepted if 1")->check(CLI::IsMember({"1"}));
  for (const char* names : {"-p,--parallel_init", "-G,--cudagraph", "-C,--report_cputime"})
    command->add_option(names, "Accepted if 0")->check(CLI::IsMember({"0"}));
  command->footer("Example: tutti bench all_reduce -n 2 -b 8 -e 64M");
  return command;
}

CLI::App* add_model_bench(CLI::App& bench, MeasuringJob& job, const char* name, const char* help) {
  CLI::App* command = bench.add_subcommand(name, help);
  add_measuring_job(*command, job);
  command->callback([&bench, command] {
    for (const CLI::Option* option : bench.get_options())
      if (option->count() > 0 && !option->get_group().empty())
        throw CLI::ValidationError(option->get_name(), "put the options after " + command->get_name());
  });
  return command;
}

CLI::App* add_expert_bench(CLI::App& bench, MeasuringJob& job, ExpertBenchOptions& options) {
  CLI::App* command = add_model_bench(bench, job, "moe", "Time dispatch, a stand-in expert and combine");
  const auto add = [&](const char* names, auto& value, const char* help, int most) {
    return command->add_option(names, value, help)->capture_default_str()->check(CLI::Range(1, most));
  };
  add("--tokens", options.tokens, "Of each rank", TUTTI_MOE_MAX_LENGTH)->delimiter(',');
  add("--hidden", options.hidden, "Columns of a token", TUTTI_MOE_MAX_LENGTH);
  add("--experts", options.experts, "On all ranks", TUTTI_MOE_MAX_EXPERTS);
  add("--top-k", options.top_k, "Experts that a token chooses", TUTTI_MOE_MAX_CHOICES);
  command->add_option("-d,--datatype", options.type, "bfloat16, half or float")->capture_default_str();
  command->add_flag("--presum", options.presum, "Sum on the experts' ranks first");
  command->add_flag("--copy", options.copies, "The experts write into memory of their own, not the window");
  command->footer("Example: tutti bench moe -n 4 --tokens 8,128");
  return command;
}

CLI::App* add_decode_bench(CLI::App& bench, MeasuringJob& job, DecodeBenchOptions& options) {
  CLI::App* command = add_model_bench(bench, job, "decode", "Replay a tensor-parallel decoder's all-reduces");
  command->get_option("--ranks")->description(
      "Ranks to start (default: join the launcher's job, or else 2, 4, 8 and 16)");
  command->add_option("--calls", options.calls, "For each token")
      ->capture_default_str()
      ->check(CLI::Range(1, 100'000));
  command->add_option("-s,--size", options.bytes, "Of each call")
      ->capture_default_str()
      ->transform(byte_size())
      ->type_name("SIZE");
  command->footer("Example: tutti bench decode");
  return command;
}

CLI::Option* add_scenario(CLI::App& command, ScenarioOptions& options) {
  CLI::Option* subject =
      command.add_option("subject", options.subject,
                         "A collective, sendrecv, a plan file in JSON or MSCCL's XML, or for check also moe");
  const auto on_topology = [&](const char* names, auto& value, const char* help) {
    return command.add_option(names, value, help)->group("Topology");
  };
  const auto on_call = [&](const char* names, auto& value, const char* help) {
    return command.add_option(names, value, help)->group("Call")->needs(subject);
  };
  on_topology("-n,--ranks", options.ranks, "Ranks on one host")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, core::kMaxLocalRanks));
  on_topology("--hosts", options.hosts, "The ranks of each host, as in 3+1, 128x8 or 2x2/2x2 (two pods)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LAYOUT");
  on_topology("--rank-table", options.rank_table, "HCCL's description of hosts and pods")->type_name("FILE");
  on_topology("--link", options.links, "Between ranks, hosts or pods, as in hosts=rdma:5us:400Gb/s")
      ->allow_extra_args(false)
      ->type_name("LEVEL=KIND:LATENCY:RATE")
      ->needs(subject);
  on_topology("--cores", options.cores,
              "Of each machine (default: this one's, or one for each rank of a cluster)")
      ->check(CLI::Range(1, 1024))
      ->needs(subject);
  command.add_flag("--here", options.here, "This machine poses as all hosts")
      ->group("Topology")
      ->needs(subject);
  on_topology("--staging", options.staging, "Overrides TUTTI_BUFFSIZE")
      ->transform(byte_size())
      ->type_name("SIZE")
      ->needs(subject);

  command
      .add_option("--algo", options.algorithm,
                  "An algorithm as in TUTTI_ALGO (default: the selector's choice)")
      ->group("Call");
  on_call("-d,--datatype", options.type, "As for bench (default: float)");
  on_call("-o,--op", options.op, "As for bench (default: sum)");
  on_call("-r,--root", options.root, "A rank (default: 0)")->check(CLI::Range(0, core::kMostSimulatedRanks));
  const std::array lengths{
      on_call("-s,--size", options.size, "Bytes of a rank's larger buffer (default: 1M)")
          ->transform(byte_size())
          ->type_name("SIZE"),
      on_call("--count", options.count, "Elements in a block")->transform(byte_size()),
      on_call("--counts", options.counts,
              "Uneven: one for each rank, or for all_to_all a row for each sender")
          ->type_name("LIST"),
      on_call("--sends", options.sends, "The messages of sendrecv")->type_name("FROM:TO:COUNT,...")};
  for (CLI::Option* length : lengths)
    for (CLI::Option* other : lengths)
      if (length != other) length->excludes(other);
  on_call("--receives", options.receives, "Their receives (default: those that match)")
      ->type_name("FROM:TO:COUNT,...")
      ->needs(lengths.back());
  command.add_flag("--in-place", options.in_place, "Input and output share memory")
      ->group("Call")
      ->needs(subject);
  command.add_flag("--mapped", options.mapped, "The buffers lie in windows")->group("Call")->needs(subject);
  return subject;
}

CLI::App* add_check(CLI::App& app, CheckOptions& options) {
  CLI::App* command =
      app.add_subcommand("check", "Prove one call's plan, a plan file, or all built-in plans");
  CLI::Option* subject = add_scenario(*command, options.scenario);
  CLI::Option* list = command->add_flag("--list", options.list, "List the algorithms")->excludes(subject);
  command->add_flag("--steps", options.steps, "Print each rank's steps")->needs(subject);
  command->add_flag("--traffic", options.traffic, "Print each rank's peers and bytes in each phase")
      ->needs(subject);
  command->add_option("--rank", options.rank, "Print those two for this rank only")
      ->check(CLI::Range(0, core::kMostSimulatedRanks))
      ->needs(subject);
  command->add_flag("--json", options.json, "Print JSON")->excludes(list);
  command->footer(
      "Examples: tutti check\n          tutti check all_reduce --hosts 128x8 --algo mesh+halving_doubling\n  "
      "        tutti check plan.json --steps");
  return command;
}

CLI::App* add_explain(CLI::App& app, ExplainOptions& options) {
  CLI::App* command =
      app.add_subcommand("explain", "Say which algorithm a call gets and why, and simulate the candidates");
  add_scenario(*command, options.scenario)->required();
  command->add_flag("--all", options.all, "Simulate every family, even above 128 ranks");
  command->add_option("--svg", options.svg_file, "Draw the chosen plan's timeline")->type_name("FILE");
  command->add_option("--trace", options.trace_file, "Write it as a Chrome trace")->type_name("FILE");
  command->add_flag("--json", options.json, "Print JSON");
  command->footer(
      "Example: tutti explain all_reduce --hosts 4x8 -s 16M --link hosts=rdma:5us:200Gb/s --svg plan.svg");
  return command;
}

void add_tune(CLI::App& app, TuneOptions& options) {
  CLI::App* command = app.add_subcommand(
      "tune", "Measure the algorithms and write a tuning table, or sweep settings over a command");
  add_measuring_job(*command, options.job);
  command->add_option("operations", options.operations, "The collectives to measure (default: all)");
  command->add_option("-b,--minbytes", options.min_bytes, "First size (default: 8)")
      ->transform(byte_size())
      ->type_name("SIZE");
  command->add_option("-e,--maxbytes", options.max_bytes, "Last size (default: 32M)")
      ->transform(byte_size())
      ->type_name("SIZE");
  command->add_option("-o,--output", options.table_file, "The table to write")
      ->capture_default_str()
      ->type_name("FILE");
  const std::vector<CLI::Option*> for_tables = command->get_options();

  SweepOptions& sweep = options.sweep;
  command->add_option("--grid", sweep.grids, "Values to try; all grids are crossed")
      ->allow_extra_args(false)
      ->type_name("NAME=A,B,...");
  command->add_option("--set", sweep.sets, "A named set of variables to try")
      ->allow_extra_args(false)
      ->type_name("'LABEL: NAME=A ...'");
  command->add_option("--base", sweep.base, "A variable of the baseline, and so of all")
      ->allow_extra_args(false)
      ->type_name("NAME=VALUE");
  CLI::Option* metric =
      command->add_option("--metric", sweep.metric, "Finds the number to rank by (default: wall time)")
          ->type_name("PATTERN");
  command->add_flag("--lower", sweep.lower, "A lower metric is better")
      ->excludes(command->add_flag("--higher", sweep.higher, "A higher one is")->needs(metric));
  command->add_flag("--no-compare", sweep.compares_nothing, "Accept any output")
      ->excludes(command
                     ->add_option("--compare", sweep.compared,
                                  "Selects what must not change (default: all but the metric's lines)")
                     ->type_name("PATTERN"));
  command->add_option("--warmup", sweep.warmup, "Untimed runs of each")
      ->capture_default_str()
      ->check(CLI::Range(0, 10'000));
  command->add_option("--repeats", sweep.repeats, "Timed runs of each")
      ->capture_default_str()
      ->check(CLI::Range(1, 10'000));
  command->add_option("--timeout", sweep.timeout_seconds, "Seconds for one run")
      ->capture_default_str()
      ->check(CLI::PositiveNumber);
  command->add_option("--csv", sweep.csv_file, "Write each run here as it ends")->type_name("FILE");

  for (CLI::Option* option : command->get_options())
    if (std::ranges::count(for_tables, option) == 0) option->group(kSweepGroup);
  command->callback([command, &sweep] {
    for (const CLI::Option* option : command->get_options())
      if (option->count() > 0 && (option->get_group() == kSweepGroup) == sweep.command.empty())
        throw CLI::ValidationError(
            option->get_name(), sweep.command.empty()
                                    ? "it needs a command, after --"
                                    : "it is for making a table; to sweep, put all of the command after --");
  });
  command->footer(
      "Examples: tutti tune -n 2\n          tutti tune --grid TUTTI_BUFFSIZE=1M,6M --metric 'tokens/s: "
      "(\\S+)' --higher -- tutti run -n 2 ./train");
}

CLI::App* add_status(CLI::App& app, StatusOptions& options) {
  CLI::App* command =
      app.add_subcommand("status", "Show this user's live jobs on this host, and who holds up whom");
  command->add_option("--pid", options.pid, "Only the communicators of this process")
      ->check(CLI::PositiveNumber);
  command->add_option("--calls", options.calls, "List this many of each rank's last calls")
      ->check(CLI::Range(0, 1024));
  command->footer("Example: tutti status --calls 5");
  return command;
}

CLI::App* add_trace(CLI::App& app, TraceOptions& options) {
  CLI::App* command = app.add_subcommand("trace", "Show who waited for whom in a run with TUTTI_TRACE");
  command->add_option("folder", options.folder, "The folder that TUTTI_TRACE named")->required();
  command->add_option("-o,--output", options.chrome_file, "Also write a Chrome trace")->type_name("FILE");
  command
      ->add_option("--run", options.run, "Which of the folder's runs to show, from 1 (default: the latest)")
      ->type_name("N");
  command->footer("Example: TUTTI_TRACE=calls tutti run -n 4 -- ./train && tutti trace calls -o run.json");
  return command;
}

CLI::App* add_doctor(CLI::App& app, DoctorOptions& options) {
  CLI::App* command = app.add_subcommand("doctor", "Check this host and the settings, and run a self-test");
  command->add_flag("--launched", options.launched)->group("");
  command->footer("Example: tutti doctor");
  return command;
}

std::string settings_help() {
  std::string text = "Environment:\n";
  for (const core::SettingInfo& setting : core::setting_table()) {
    text += fmt::format("  {:<23}{}: {}{}\n", setting.variable, setting.help, setting.accepts,
                        *setting.fallback == '\0' ? "" : fmt::format(" (default {})", setting.fallback));
    for (const core::SettingAlias& alias : setting.aliases)
      text += fmt::format("{:25}alias {}\n", "", alias.variable);
  }
  return text;
}

int dispatch(int argc, char** argv) {
  CLI::App app(
      "Collective communication: launch and diagnose jobs, time collectives, and prove, explain and tune "
      "algorithms.",
      "tutti");
  RunOptions run_options;
  BenchOptions bench_options;
  ExpertBenchOptions expert_options;
  DecodeBenchOptions decode_options;
  CheckOptions check_options;
  ExplainOptions explain_options;
  TuneOptions tune_options;
  StatusOptions status_options;
  TraceOptions trace_options;
  DoctorOptions doctor_options;
  const CLI::App* run_command = add_run(app, run_options);
  CLI::App* bench_command = add_bench(app, bench_options);
  const CLI::App* expert_command = add_expert_bench(*bench_command, bench_options.job, expert_options);
  const CLI::App* decode_command = add_decode_bench(*bench_command, bench_options.job, decode_options);
  const CLI::App* check_command = add_check(app, check_options);
  const CLI::App* explain_command = add_explain(app, explain_options);
  add_tune(app, tune_options);
  const CLI::App* status_command = add_status(app, status_options);
  const CLI::App* trace_command = add_trace(app, trace_options);
  const CLI::App* doctor_command = add_doctor(app, doctor_options);
  app.set_version_flag("--version", fmt::format("tutti {}", tutti_version()));
  app.require_subcommand(1);
  app.footer(settings_help() + "\nExample: tutti run -n 4 -- python train.py");
  const int program = index_of_program(*run_command, {argv, argv + argc});
  run_options.command = tune_options.sweep.command = {argv + program, argv + argc};
  // `run` requires a program, so its parser sees that word.
  const int parsed = argc > 1 && argv[1] == run_command->get_name() ? std::min(argc, program + 1) : program;
  try {
    app.parse(parsed, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kBadUsage;
  }
  if (run_command->parsed()) return run(run_options);
  if (status_command->parsed()) return status(status_options);
  if (trace_command->parsed()) return trace(trace_options);
  if (doctor_command->parsed()) return doctor(doctor_options);
  if (check_command->parsed()) return check(check_options);
  if (explain_command->parsed()) return explain(explain_options);
  bench_options.job.arguments = tune_options.job.arguments = {argv + 2, argv + argc};
  if (expert_command->parsed()) return bench_experts(bench_options.job, expert_options);
  if (decode_command->parsed()) return bench_decoding(bench_options.job, decode_options);
  return bench_command->parsed() ? bench(bench_options) : tune(tune_options);
}

int report(tutti_status status, const char* message) {
  static_cast<void>(std::fprintf(stderr, "tutti: %s\n", message));
  return status == TUTTI_INVALID_ARGUMENT || status == TUTTI_UNSUPPORTED ? kBadUsage : kFailure;
}

}  // namespace
}  // namespace tutti::cli

int main(int argc, char** argv) {
  using namespace tutti;
  try {
    return cli::dispatch(argc, argv);
  } catch (const Error& error) {
    return cli::report(error.status(), error.what());
  } catch (...) {
    const core::Error error = core::current_error();
    return cli::report(error.status(), error.what());
  }
}
