#pragma once

#include "cli/run/flags.hpp"
#include "cli/tune/tune.hpp"

namespace tutti::cli {

inline constexpr const char* kSweepGroup = "Comparing settings (with -- COMMAND)";

inline void add_sweep(CLI::App& command, SweepOptions& sweep) {
  const OptionGroup group(command, kSweepGroup);
  group
      .option("--grid", "NAME=A,B,...", sweep.grids,
              "Try these values of a variable. Several grids give every combination")
      ->allow_extra_args(false);
  group.option("--set", "'LABEL: NAME=A ...'", sweep.sets, "Try these variables together, under a label")
      ->allow_extra_args(false);
  group.option("--base", "NAME=VALUE", sweep.base, "Set this variable in every run, including the baseline")
      ->allow_extra_args(false);
  CLI::Option* metric =
      group.option("--metric", "REGEX", sweep.metric,
                   "Find the number to rank by in the command's output (default: rank by wall time)");
  CLI::Option* lower = group.flag("--lower", sweep.lower, "A lower metric is better");
  group.flag("--higher", sweep.higher, "A higher metric is better")->needs(metric)->excludes(lower);
  CLI::Option* compared = group.option(
      "--compare", "REGEX", sweep.compared,
      "Select the output that must equal the baseline's (default: all lines except those of the metric)");
  group.flag("--no-compare", sweep.compares_nothing, "Accept a setting even if it changes the output")
      ->excludes(compared);
  group.number("--warmup", sweep.warmup, 0, 10'000, "Untimed runs of each setting");
  group.number("--repeats", sweep.repeats, 1, 10'000, "Timed runs of each setting");
  group.option("--timeout", "SECONDS", sweep.timeout_seconds, "The time limit of one run")
      ->capture_default_str()
      ->check(between(0.001, 1e9));
  group.option("--csv", "FILE", sweep.csv_file, "Write a row to this file as each run ends");
}

inline Subcommand add_tune(CLI::App& app, CommandLine& line) {
  const auto options = std::make_shared<TuneOptions>();
  CLI::App& command = add_command(
      app, "tune", "Find the fastest algorithms on this machine, or the best settings for a command",
      {.usages = {"[COLLECTIVE...] [OPTIONS]", "--grid NAME=A,B,... [OPTIONS] -- COMMAND [ARG...]"},
       .details = {"The first form times every algorithm and writes a tuning table for TUTTI_TUNING. The "
                   "second form runs "
                   "your command under each setting and ranks the settings."},
       .examples = {
           "tutti tune -n 2",
           "tutti tune --grid TUTTI_BUFFSIZE=1M,6M --metric 'tokens/s: (\\S+)' --higher -- ./train.sh"}});
  OptionGroup(command, "Arguments")
      .option("operations", "COLLECTIVE", options->operations, "The collectives to time (default: all)");
  add_measuring_job(command, options->job, line);
  const OptionGroup table(command, "Making a tuning table");
  table.size("-b,--minbytes", options->min_bytes, "The smallest message size");
  table.size("-e,--maxbytes", options->max_bytes, "The largest message size");
  table.text("-o,--output", "FILE", options->table_file, "The table to write");
  SweepOptions& sweep = options->sweep;
  add_sweep(command, sweep);
  add_json_flag(command);

  command.callback([&command, &sweep] {
    for (const CLI::Option* option : command.get_options())
      if (option->count() > 0 && option->get_group() != kOutputGroup &&
          (option->get_group() == kSweepGroup) == sweep.command.empty())
        throw CLI::ValidationError(
            option->get_name(),
            sweep.command.empty()
                ? "it needs a command, after --"
                : "it is for making a table; to compare settings, put all of the command after --");
  });
  if (line.is_for(command)) {
    line.parse_only(std::ranges::find(line.words, std::string_view("--")) - line.words.begin() + 1);
    sweep.command = line.from(line.parsed_words);
  }
  return {.parser = &command, .execute = [options] { return tune(*options); }, .examines_variables = true};
}

}  // namespace tutti::cli
