#include "cli/run/rank_variables.hpp"

#include <algorithm>

#include "base/network_text.hpp"
#include "base/types.hpp"
#include "bootstrap/launcher/identity.hpp"
#include "net/secret.hpp"

namespace tutti::cli {
namespace {

using namespace core;
using Variables = std::map<std::string, std::string>;

std::string random_text() { return fmt::format("{:016x}{:016x}", random_word(), random_word()); }

// The library meets at MASTER_PORT.
Variables variables_of_job(const JobShape& shape, int port) {
  if (!shape.host_index)
    return {{"TUTTI_JOB", random_text()},
            {"TUTTI_TOKEN",
             environment("TUTTI_TOKEN").empty() ? random_text() : std::string(environment("TUTTI_TOKEN"))},
            {"MASTER_ADDR", "127.0.0.1"},
            {"MASTER_PORT", std::to_string(port)}};
  const auto meeting = parse_endpoint(shape.meeting);
  if (!meeting)
    fail(TUTTI_INVALID_ARGUMENT,
         "--meet is '{}'; it must be HOST:PORT or [IPV6]:PORT, with the first host and a free port from 1 to "
         "65535",
         shape.meeting);
  const std::string job(environment("TUTTI_JOB"));
  // A token and the meeting name the job, and hosts that ssh has reached lie outside the batch job.
  const std::string batch = environment("TUTTI_TOKEN").empty() ? batch_job() : "";
  return {{"TUTTI_JOB", job.empty() ? "tutti run " + batch : job},
          {"MASTER_ADDR", meeting->host},
          {"MASTER_PORT", std::to_string(meeting->port)}};
}

}  // namespace

Cluster cluster_of(const JobShape& shape) {
  if (shape.hosts.empty() && !shape.ranks) fail(TUTTI_INVALID_ARGUMENT, "--ranks or --hosts is required");
  Cluster cluster = shape.hosts.empty() ? Cluster(shape.ranks.value_or(1)) : Cluster::parse(shape.hosts);
  if (shape.ranks.value_or(cluster.ranks()) != cluster.ranks())
    fail(TUTTI_INVALID_ARGUMENT, "--hosts {} has {} ranks but -n is {}; leave -n out", shape.hosts,
         cluster.ranks(), shape.ranks.value_or(0));
  if (shape.hosts.empty() && cluster.ranks() > kMaxLocalRanks)
    fail(TUTTI_INVALID_ARGUMENT, "-n is {}; a host has 1 to {} ranks, so use --hosts for more",
         cluster.ranks(), kMaxLocalRanks);
  if (shape.host_index.value_or(0) >= std::ssize(cluster.hosts()))
    fail(TUTTI_INVALID_ARGUMENT, "--host-index is {}; with --hosts {} it must be 0 to {}",
         shape.host_index.value_or(0), shape.hosts, cluster.hosts().size() - 1);
  return cluster;
}

std::vector<RankVariables> variables_of_ranks(const JobShape& shape, int port) {
  const Cluster cluster = cluster_of(shape);
  const Variables common = variables_of_job(shape, port);
  std::vector<RankVariables> ranks;
  for (int rank = 0; rank < cluster.ranks(); ++rank) {
    const int host = cluster.host_of(rank);
    if (shape.host_index.value_or(host) != host) continue;
    Variables& variables = ranks.emplace_back(RankVariables{rank, common}).variables;
    const auto set = [&](const std::string& name, std::size_t value) {
      variables[name] = variables["TUTTI_" + name] = std::to_string(value);
    };
    set("RANK", rank);
    set("WORLD_SIZE", cluster.ranks());
    set("LOCAL_WORLD_SIZE", cluster.host_mates(rank).size());
    variables["LOCAL_RANK"] = std::to_string(cluster.local_rank(rank));
    variables["GROUP_RANK"] = std::to_string(host);
    if (shape.hosts.empty()) continue;
    variables["TUTTI_HOST"] = fmt::format("host {}", host);
    variables["TUTTI_POD"] = fmt::format("pod {}", cluster.pod_of(rank));
  }
  return ranks;
}

}  // namespace tutti::cli
