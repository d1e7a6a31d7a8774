#include <algorithm>
#include <cmath>

#include "check/proved_plan.hpp"
#include "cli/bench/bench.hpp"
#include "cli/bench/issue.hpp"
#include "cli/bench/report.hpp"
#include "cli/bench/sweep.hpp"
#include "cli/bench/timing.hpp"
#include "cli/common/layout.hpp"
#include "cli/common/outputs.hpp"
#include "cli/common/progress.hpp"
#include "cli/run/rank_variables.hpp"
#include "cli/run/self_launcher.hpp"
#include "select/tuning.hpp"

namespace tutti::cli {
namespace {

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
      tutti::check(tutti_op_create_premul_sum_double(comm_.get(), &op, weight_of(comm_.rank()), task.type));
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
    const double microseconds = mean_microseconds(comm_, data, options_.warmup, options_.iterations,
                                                  [&] { call(task, op, data, options_.aggregated); });
    Timing timing{combine(microseconds / options_.aggregated), std::nullopt};
    if (options_.check > 0)
      timing.wrong = count_wrong(comm_, data, options_.check, [&] { call(task, op, data, 1); });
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
  if (!options.plan_file.empty()) ProvedPlan(Plan::load(options.plan_file), comm).use_on(comm);
  Runner runner(options, comm, std::ranges::max(tasks, {}, &Task::bytes).bytes());
  std::optional<Report> report;
  if (comm.rank() == 0) report.emplace(options, comm.size());
  ProgressLine progress(ProgressLine::Pace::stepwise);
  std::size_t done = 0;
  bool correct = true;
  for (int cycle = 0; cycle < options.cycles; ++cycle) {
    for (const Task& task : tasks) {
      if (report)
        progress.show(fmt::format("timing {} of {}", options.operation, rounded_size(task.bytes())), done++,
                      tasks.size() * options.cycles);
      const Row row = runner.measure(task);
      progress.hide();
      correct &= row.out_of_place.wrong.value_or(0) + row.in_place.value_or(Timing{}).wrong.value_or(0) == 0;
      if (report) report->add(row);
    }
  }
  comm.destroy();
  if (report) report->finish();
  return correct || !report ? kSuccess : kFailure;
}

// The plan says what the call is.
void follow_plan(const core::Blueprint& plan, BenchOptions& options) {
  if (options.operation == "sendrecv" ||
      (!options.operation.empty() && pick_operation(options.operation).collective != plan.collective()))
    core::fail(TUTTI_INVALID_ARGUMENT, "the plan is for {}; leave the operation out", plan.meaning().name);
  if (options.root != "0" && options.root != std::to_string(plan.root()))
    core::fail(TUTTI_INVALID_ARGUMENT, "the plan is for root {}; leave --root out", plan.root());
  options.operation = plan.meaning().name;
  options.root = std::to_string(plan.root());
}

// The ranks prove it again for the hosts that they find.
void prove_early(const core::Blueprint& plan, const BenchOptions& options, const core::Settings& settings) {
  ProgressLine progress(ProgressLine::Pace::animated);
  progress.show("proving the plan");
  const JobShape& shape = options.job.shape;
  const core::Topology topology{.cluster = shape.ranks || !shape.hosts.empty() ? cluster_of(shape)
                                                                               : core::Cluster(plan.ranks())};
  const auto proved = core::ProvedPlan::prove(plan, topology);
  const bool is_exact = !sweep_depends_on_order(options);
  if (const auto& fault = proved.order_fault(); fault && !is_exact) throw core::Refuted(*fault);
  const bool keeps_order = is_exact || proved.on(core::Route::staged)->outline().keeps_order;
  if (!keeps_order && settings.reproducible == core::Reproducible::insisted)
    core::fail(TUTTI_INVALID_ARGUMENT,
               "the plan changes the order of sums, so {} would overrule it; unset that",
               settings.source_of("TUTTI_REPRODUCIBLE"));
  progress.hide();
  report_proof(plan.name(), keeps_order);
}

}  // namespace

int bench(BenchOptions options) {
  if (std::isnan(options.timeout_seconds))
    core::fail(TUTTI_INVALID_ARGUMENT, "--timeout is nan; give seconds");
  core::Settings settings = core::load_settings(nullptr);
  const auto plan =
      options.plan_file.empty() ? std::nullopt : std::optional(core::load_blueprint(options.plan_file));
  if (plan) follow_plan(*plan, options);
  if (options.operation.empty())
    core::fail(TUTTI_INVALID_ARGUMENT, "an operation is required, such as all_reduce, or else --plan");
  const SelfLauncher job(options.job, plan ? plan->ranks() : kDefaultRanks);

  // Bad usage is refused once, before any rank starts.
  const std::vector<Task> tasks = plan_sweep(options, job.ranks(), job.ranks_here());
  core::parse_preferences(settings.algorithm);
  core::read_tuning(settings);
  if (job.writes_files()) require_outputs({options.json_file, options.csv_file}, {options.plan_file});
  if (plan && job.writes_files() && !options.job.launched) prove_early(*plan, options, settings);
  return job.is_rank() ? bench_as_rank(options, tasks) : job.launch("bench");
}

}  // namespace tutti::cli
