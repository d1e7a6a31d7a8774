#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <span>
#include <tutti/error.hpp>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "commands.hpp"

namespace tutti::cli {
namespace {

constexpr int kManyTimes = 1'000'000'000;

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

  command->add_option("operation", options.operation, "A collective, such as all_reduce, or sendrecv")
      ->required();
  add_shape(*command, options.shape, "Ranks to start (default: join the launcher's job, or else 2)");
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
  add("-d,--datatype", options.type, "int8 to uint64, half, bfloat16, float, double, f8e4m3, f8e5m2 or all");
  add("-r,--root", options.root, "A rank, or all");
  add("-c,--check", options.check, "Verified calls at each size")->check(CLI::Range(0, kManyTimes));
  add("-a,--average", options.average, "Report 0: rank 0, 1: the mean, 2: the fastest, 3: the slowest")
      ->check(CLI::Range(0, 3));
  add("-z,--blocking", options.blocking, "1: blocking calls, 0: calls on a stream")->check(CLI::Range(0, 1));
  add("-R,--local_register", options.registration, "0: plain memory, 1: shareable memory, 2: windows")
      ->check(CLI::Range(0, 2));
  add("-u,--unalign", options.misalignment, "Elements by which the buffers are offset")
      ->check(CLI::Range(0, 4096));
  add("-T,--timeout", options.timeout_seconds, "Overrides TUTTI_TIMEOUT")->check(CLI::Range(0, kManyTimes));
  command->add_option("-J,--json,--output_file", options.json_file,
                      "Also write the results to this JSON file");
  command->add_option("--csv", options.csv_file, "Also write the results to this CSV file");
  command->add_option("-g,--ngpus", "Accepted if 1")->check(CLI::IsMember({"1"}));
  command->add_option("-t,--nthreads", "Accepted if 1")->check(CLI::IsMember({"1"}));
  for (const char* names : {"-p,--parallel_init", "-G,--cudagraph", "-C,--report_cputime"})
    command->add_option(names, "Accepted if 0")->check(CLI::IsMember({"0"}));
  command->add_flag("--launched", options.launched)->group("");
  command->footer("Example: tutti bench all_reduce -n 2 -b 8 -e 64M");
  return command;
}

void add_check(CLI::App& app, CheckOptions& options) {
  CLI::App* command = app.add_subcommand("check", "Prove the built-in plans");
  command
      ->add_option("-n,--ranks", options.ranks,
                   "Rank counts on one host (default: a sweep of counts and layouts)")
      ->delimiter(',')
      ->check(CLI::Range(1, core::kMaxLocalRanks));
  command->add_option("--hosts", options.hosts, "Layouts of hosts, as in 3+1,2x2/2x2")
      ->delimiter(',')
      ->type_name("LAYOUT");
  command->add_option("file", options.file)->group("");
  command->footer("Example: tutti check -n 3,48");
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
  CLI::App app("Collective communication: launch jobs, time collectives, prove plans.", "tutti");
  RunOptions run_options;
  BenchOptions bench_options;
  CheckOptions check_options;
  const CLI::App* run_command = add_run(app, run_options);
  const CLI::App* bench_command = add_bench(app, bench_options);
  add_check(app, check_options);
  app.set_version_flag("--version", fmt::format("tutti {}", tutti_version()));
  app.require_subcommand(1);
  app.footer(settings_help());
  const int program = index_of_program(*run_command, {argv, argv + argc});
  run_options.command.assign(argv + program, argv + argc);
  try {
    app.parse(std::min(argc, program + 1), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kBadUsage;
  }
  if (run_command->parsed()) return run(run_options);
  if (!bench_command->parsed()) return check(check_options);
  bench_options.arguments.assign(argv + 2, argv + argc);
  return bench(bench_options);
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
