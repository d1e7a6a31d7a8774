#include <algorithm>
#include <filesystem>
#include <tutti/tutti.hpp>

#include "base/settings.hpp"
#include "commands.hpp"
#include "job/roles.hpp"
#include "measure/issue.hpp"
#include "measure/report.hpp"
#include "measure/sweep.hpp"
#include "select/preference.hpp"
#include "transport/launcher.hpp"

namespace tutti::cli {
namespace {

constexpr int kDefaultRanks = 2;

// One rank's part of the benchmark.
class Runner {
 public:
  Runner(const BenchOptions& options, const Communicator& comm, std::size_t largest_bytes)
      : options_(options),
        comm_(comm),
        buffer_bytes_(
            core::round_up(largest_bytes + options.misalignment * sizeof(core::Scalar) + 1, core::kPage)) {
    if (options.registration == 0) {
      plain_.resize(2 * buffer_bytes_ + core::kPage);
      memory_ = plain_.data() + (0 - reinterpret_cast<std::uintptr_t>(plain_.data())) % core::kPage;
    } else {
      memory_ = shareable_.emplace(2 * buffer_bytes_).data();
    }
    if (tutti_window* window = nullptr; options.registration == 2)
      comm.register_window(std::span(memory_, 2 * buffer_bytes_), window);
    if (options.blocking == 0) stream_.emplace();
  }

  Row measure(const Task& task) {
    auto op = static_cast<tutti_op>(task.op);
    const bool weighted = task.op == core::Operator::premul_sum;
    if (weighted)
      tutti::check(tutti_op_create_premul_sum(comm_.get(), &op,
                                              weight_of(task.type, comm_.rank()).bytes.data(), task.type));
    std::byte* first = memory_ + options_.misalignment * core::element_size(task.type);
    Row row{task, measure(task, op, Workload(task, comm_.rank(), first, first + buffer_bytes_)),
            std::nullopt};
    if (!task.ring && task.collective != core::Collective::barrier)
      row.in_place = measure(task, op, Workload(task, comm_.rank(), first, first));
    if (weighted) tutti::check(tutti_op_destroy(comm_.get(), op));
    return row;
  }

 private:
  Timing measure(const Task& task, tutti_op op, Workload data) {
    core::Seconds total{};
    for (int iteration = -options_.warmup; iteration < options_.iterations; ++iteration) {
      data.write_input();
      // Otherwise a rank's time would include its peers' writing.
      comm_.barrier();
      const auto start = core::Clock::now();
      call(task, op, data, options_.aggregated);
      if (iteration >= 0) total += core::Clock::now() - start;
      data.read_output();
    }
    Timing timing{combine(total.count() * 1e6 / options_.iterations / options_.aggregated), std::nullopt};

    std::uint64_t wrong = 0;
    for (int repeat = 0; repeat < options_.check; ++repeat) {
      data.spoil_output();
      data.write_input();
      call(task, op, data, 1);
      wrong += data.count_wrong();
    }
    comm_.all_reduce(std::span(&wrong, 1));
    if (options_.check > 0) timing.wrong = wrong;
    return timing;
  }

  void call(const Task& task, tutti_op op, const Workload& data, int times) const {
    if (times == 1 && !stream_) return issue(comm_.get(), task, data, op);
    Group group;
    for (int repeat = 0; repeat < times; ++repeat) issue(comm_.get(), task, data, op);
    if (stream_)
      group.end(*stream_).wait();
    else
      group.end();
  }

  double combine(double microseconds) const {
    constexpr std::array kByAverageFlag{TUTTI_AVG, TUTTI_MIN, TUTTI_MAX};
    if (options_.average != 0)
      comm_.all_reduce(std::span(&microseconds, 1), kByAverageFlag[options_.average - 1]);
    return microseconds;
  }

  const BenchOptions& options_;
  const Communicator& comm_;
  std::size_t buffer_bytes_;
  std::vector<std::byte> plain_;
  std::optional<SharedArray<std::byte>> shareable_;
  std::byte* memory_ = nullptr;
  std::optional<Stream> stream_;
};

int bench_as_rank(const BenchOptions& options, const std::vector<Task>& tasks) {
  Communicator comm = Communicator::from_env({.timeout_seconds = options.timeout_seconds});
  Runner runner(options, comm, std::ranges::max(tasks, {}, &Task::bytes).bytes());
  std::optional<Report> report;
  if (comm.rank() == 0) report.emplace(options, comm.size());
  bool correct = true;
  for (int cycle = 0; cycle < options.cycles; ++cycle) {
    for (const Task& task : tasks) {
      const Row row = runner.measure(task);
      correct &= row.out_of_place.wrong.value_or(0) + row.in_place.value_or(Timing{}).wrong.value_or(0) == 0;
      if (report) report->add(row);
    }
  }
  comm.destroy();
  if (report) report->finish();
  return correct || !report ? kSuccess : kFailure;
}

}  // namespace

int bench(const BenchOptions& options) {
  const core::Settings settings = core::load_settings(nullptr);
  const core::Placement placement = core::placement_from_environment(settings);
  JobShape shape = options.shape;
  const bool is_shaped = shape.ranks || !shape.hosts.empty();
  const bool is_rank = options.launched || (!placement.job.empty() && (!is_shaped || placement.ranks > 1));
  if (is_rank && !options.launched && !shape.hosts.empty())
    core::fail(TUTTI_INVALID_ARGUMENT, "the launcher has placed the ranks already; leave --hosts out");
  if (is_rank && shape.ranks.value_or(placement.ranks) != placement.ranks)
    core::fail(TUTTI_INVALID_ARGUMENT,
               "-n is {} but the launcher started {} ranks; leave -n out (iterations are --iters)",
               shape.ranks.value_or(0), placement.ranks);
  if (!is_shaped) shape.ranks = kDefaultRanks;
  const int ranks = is_rank ? placement.ranks : cluster_of(shape).ranks();

  // Bad usage is refused once, before any rank starts.
  const std::vector<Task> tasks = plan_sweep(options, ranks);
  core::parse_preferences(settings.algorithm);
  if (placement.rank == 0 && (is_rank || shape.host_index.value_or(0) == 0))
    require_writable_outputs(options);
  if (is_rank) return bench_as_rank(options, tasks);

  RunOptions job{.shape = shape,
                 .command = {std::filesystem::read_symlink("/proc/self/exe"), "bench", "--launched"}};
  job.command.insert(job.command.end(), options.arguments.begin(), options.arguments.end());
  return run(job);
}

}  // namespace tutti::cli
