#pragma once

#include "cli/run/flags.hpp"
#include "cli/tune/tune.hpp"

namespace tutti::cli {

inline constexpr const char* kSweepGroup = "With -- COMMAND";

inline Subcommand add_tune(CLI::App& app, CommandLine& line) {
  const auto options = std::make_shared<TuneOptions>();
  CLI::App* command = app.add_subcommand(
      "tune", "Measure the algorithms and write a tuning table, or sweep settings over a command");
  add_measuring_job(*command, options->job, line);
  command->add_option("operations", options->operations, "The collectives to measure (default: all)");
  command->add_option("-b,--minbytes", options->min_bytes, "First size (default: 8)")
      ->transform(byte_size())
      ->type_name("SIZE");
  command->add_option("-e,--maxbytes", options->max_bytes, "Last size (default: 32M)")
      ->transform(byte_size())
      ->type_name("SIZE");
  command->add_option("-o,--output", options->table_file, "The table to write")
      ->capture_default_str()
      ->type_name("FILE");
  const std::vector<CLI::Option*> for_tables = command->get_options();

  SweepOptions& sweep = options->sweep;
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
  if (line.is_for(*command)) {
    line.parse_only(std::ranges::find(line.words, std::string_view("--")) - line.words.begin() + 1);
    sweep.command = line.from(line.parsed_words);
  }
  return {command, [options] { return tune(*options); }};
}

}  // namespace tutti::cli
