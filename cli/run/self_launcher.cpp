#include "cli/run/self_launcher.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "bootstrap/placement.hpp"
#include "cli/common/printing.hpp"
#include "cli/common/progress.hpp"
#include "cli/run/capture.hpp"
#include "cli/run/rank_variables.hpp"

namespace tutti::cli {

SelfLauncher::SelfLauncher(const MeasuringJob& job, int default_ranks) : job_(job) {
  const core::Placement placement = core::placement_from_environment(core::load_settings(nullptr));
  JobShape& shape = job_.shape;
  const bool is_shaped = shape.ranks || !shape.hosts.empty();
  is_rank_ = job.launched || (!placement.job.empty() && (!is_shaped || placement.ranks > 1));
  if (is_rank_ && placement.rank != 0) withhold_document();
  if (is_rank_ && !job.launched && !shape.hosts.empty())
    core::fail(TUTTI_INVALID_ARGUMENT, "the launcher has placed the ranks already; leave --hosts out");
  if (is_rank_ && shape.ranks.value_or(placement.ranks) != placement.ranks)
    core::fail(TUTTI_INVALID_ARGUMENT,
               "-n is {} but the launcher started {} ranks; leave -n out (iterations are --iters)",
               shape.ranks.value_or(0), placement.ranks);
  if (!is_shaped) shape.ranks = default_ranks;
  ranks_ = is_rank_ ? placement.ranks : cluster_of(shape).ranks();
  ranks_here_ = is_rank_ ? std::max(placement.local_ranks, 1) : ranks_;
  if (const int host = shape.host_index.value_or(-1); !is_rank_ && host >= 0) {
    const core::Cluster cluster = cluster_of(shape);
    if (host < std::ssize(cluster.hosts())) ranks_here_ = static_cast<int>(cluster.hosts()[host].size());
  }
  writes_files_ = placement.rank == 0 && (is_rank_ || shape.host_index.value_or(0) == 0);
}

int SelfLauncher::launch(const char* subcommand) const {
  RunOptions options{.shape = job_.shape,
                     .command = {std::filesystem::read_symlink("/proc/self/exe"), subcommand, "--launched"}};
  if (is_progress_silenced()) options.command.emplace_back("--no-progress");
  options.command.insert(options.command.end(), job_.arguments.begin(), job_.arguments.end());
  if (!reports_json()) return run(options);

  // Rank 0's document becomes part of this process's, which is whole even if the ranks are killed.
  const Capture output;
  options.output = output.descriptor();
  const int status = run(options);
  if (status != kSuccess) record({{"error", "the job has failed; standard error has the reason"}});
  if (const Json facts = Json::parse(output.text(), nullptr, false); facts.is_object()) record(facts);
  return status;
}

}  // namespace tutti::cli
