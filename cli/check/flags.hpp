#pragma once

#include "cli/check/check.hpp"
#include "cli/common/flags.hpp"
#include "cli/common/task.hpp"
#include "plan/cluster.hpp"

namespace tutti::cli {

inline void add_topology(CLI::App& command, ScenarioOptions& options, CLI::Option* subject) {
  const OptionGroup group(command, "Topology");
  group
      .option("-n,--ranks", "N", options.ranks,
              "The number of ranks, all on one host (default for one call: 2)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(between(1, core::kMaxLocalRanks, "; larger jobs need several hosts, as in --hosts 128x8"));
  group
      .option("--hosts", "LAYOUT", options.hosts,
              "The number of ranks on each host: 3+1 is two hosts, 128x8 is 128 hosts of eight ranks, and "
              "2x2/2x2 is two pods")
      ->delimiter(',')
      ->allow_extra_args(false);
  group.option("--rank-table", "FILE", options.rank_table, "Take the hosts and pods from an HCCL rank table");
  group
      .option("--link", "LINK", options.links,
              "The network between ranks, hosts or pods, as LEVEL=KIND:LATENCY:RATE, such as "
              "hosts=rdma:5us:400Gb/s. "
              "The kind is shm, tcp or rdma")
      ->allow_extra_args(false)
      ->needs(subject);
  group
      .option("--cores", "N", options.cores,
              "The cores of each machine (default: those of this machine, or with several hosts one for each "
              "rank)")
      ->check(between(1, 1024))
      ->needs(subject);
  group.flag("--here", options.here, "Assume that this machine poses as all hosts")->needs(subject);
  group.flag("--near", options.near, "Assume that the cores of a host share a cache")->needs(subject);
  group.size("--staging", options.staging, "The size of the staging buffer (default: TUTTI_BUFFSIZE)")
      ->needs(subject);
}

inline void add_call(CLI::App& command, ScenarioOptions& options, CLI::Option* subject) {
  const OptionGroup call(command, "The call");
  call.option("--algo", "ALGORITHM", options.algorithm,
              "An algorithm in the syntax of TUTTI_ALGO; `tutti check --list` names them (default: the one "
              "that Tutti would choose)");
  call.text("-d,--datatype", "TYPE", options.type, "The element type: " + type_choices())->needs(subject);
  call.text("-o,--op", "OP", options.op, "The reduction: " + operator_choices())->needs(subject);
  call.option("-r,--root", "RANK", options.root, "The root of a rooted collective (default: 0)")
      ->check(between(0, core::kMaxRanks - 1))
      ->needs(subject);
  call.flag("--in-place", options.in_place, "The input and the output are the same buffer")->needs(subject);
  call.flag("--mapped", options.mapped, "The buffers are shareable, and are registered as windows")
      ->needs(subject);

  const OptionGroup size(command, "Message size (give at most one)");
  const std::array lengths{
      size.size("-s,--size", options.size, "The bytes in the larger of a rank's two buffers"),
      size.option("--count", "N", options.count, "The count that the call is given, in elements")
          ->transform(byte_size()),
      size.option(
          "--counts", "N,N,...", options.counts,
          "The counts of an uneven collective: one for each rank, or for all_to_all a row for each sender"),
      size.option("--sends", "LIST", options.sends, "The messages of sendrecv, as FROM:TO:COUNT,...")};
  for (CLI::Option* length : lengths) {
    length->needs(subject);
    for (CLI::Option* other : lengths)
      if (length != other) length->excludes(other);
  }
  call.option("--receives", "LIST", options.receives,
              "The receives of sendrecv, written like --sends (default: those that match the sends)")
      ->needs(lengths.back());
}

inline CLI::Option* add_scenario(CLI::App& command, ScenarioOptions& options) {
  std::string help = operation_choices();
  for (const std::string_view other : options.other_subjects) help += fmt::format(", {}", other);
  CLI::Option* subject =
      OptionGroup(command, "Arguments")
          .option("subject", "SUBJECT", options.subject, help + ", or a plan file in JSON or MSCCL's XML");
  add_topology(command, options, subject);
  add_call(command, options, subject);
  return subject;
}

inline Subcommand add_check(CLI::App& app) {
  const auto options = std::make_shared<CheckOptions>();
  CLI::App& command = add_command(
      app, "check", "Prove that the plan of a call, a plan file, or all built-in plans are correct",
      {.usages = {"[SUBJECT] [OPTIONS]", "--list"},
       .details = {"A plan is the list of steps that each rank takes in a collective. The proof shows that "
                   "it gives the "
                   "right result without races or deadlocks. No job is started.",
                   "Without SUBJECT, it proves all built-in plans. -n and --hosts then take lists, such as "
                   "-n 2,3,8."},
       .examples = {"tutti check", "tutti check all_reduce --hosts 128x8 --algo mesh+halving_doubling",
                    "tutti check plan.json --steps"}});
  options->scenario.other_subjects = {"moe"};
  CLI::Option* subject = add_scenario(command, options->scenario);
  const OptionGroup output(command, kOutputGroup);
  output.flag("--list", options->list, "List the algorithms, and prove nothing")->excludes(subject);
  output.flag("--steps", options->steps, "Print each rank's steps")->needs(subject);
  output.flag("--traffic", options->traffic, "Print each rank's peers and bytes in each phase")
      ->needs(subject);
  output.option("--rank", "RANK", options->rank, "Limit --steps and --traffic to this rank")
      ->check(between(0, core::kMaxRanks - 1))
      ->needs(subject);
  add_json_flag(command);
  return {&command, [options] { return check(*options); }};
}

}  // namespace tutti::cli
