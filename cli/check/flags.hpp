#pragma once

#include "cli/check/check.hpp"
#include "cli/common/flags.hpp"
#include "plan/cluster.hpp"

namespace tutti::cli {

inline CLI::Option* add_scenario(CLI::App& command, ScenarioOptions& options) {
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
  command.add_flag("--near", options.near, "The cores of a host share a cache")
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
  on_call("-r,--root", options.root, "A rank (default: 0)")->check(CLI::Range(0, core::kMaxRanks - 1));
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
  command.add_flag("--mapped", options.mapped, "The buffers are shareable, and windows are registered")
      ->group("Call")
      ->needs(subject);
  return subject;
}

inline Subcommand add_check(CLI::App& app) {
  const auto options = std::make_shared<CheckOptions>();
  CLI::App* command =
      app.add_subcommand("check", "Prove one call's plan, a plan file, or all built-in plans");
  CLI::Option* subject = add_scenario(*command, options->scenario);
  CLI::Option* list = command->add_flag("--list", options->list, "List the algorithms")->excludes(subject);
  command->add_flag("--steps", options->steps, "Print each rank's steps")->needs(subject);
  command->add_flag("--traffic", options->traffic, "Print each rank's peers and bytes in each phase")
      ->needs(subject);
  command->add_option("--rank", options->rank, "Print those two for this rank only")
      ->check(CLI::Range(0, core::kMaxRanks - 1))
      ->needs(subject);
  command->add_flag("--json", options->json, "Print JSON")->excludes(list);
  command->footer(
      "Examples: tutti check\n          tutti check all_reduce --hosts 128x8 --algo mesh+halving_doubling\n  "
      "        tutti check plan.json --steps");
  return {command, [options] { return check(*options); }};
}

}  // namespace tutti::cli
