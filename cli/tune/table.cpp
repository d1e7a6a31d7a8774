#include "cli/tune/table.hpp"

#include <cmath>
#include <filesystem>

#include "base/document.hpp"
#include "base/text.hpp"
#include "bootstrap/placement.hpp"
#include "cli/bench/sweep.hpp"
#include "cli/check/report.hpp"
#include "cli/common/layout.hpp"
#include "cli/common/outputs.hpp"
#include "cli/common/progress.hpp"
#include "cli/run/self_launcher.hpp"
#include "cli/tune/calibration.hpp"
#include "cli/tune/shell_words.hpp"
#include "shm/peer_info.hpp"

namespace tutti::cli {
namespace {

using core::Collective;

// A smaller lead over the cost model's choice is mostly noise.
constexpr double kLeadWorthKeeping = 1.05;
// Which is fastest depends on the pages that a communicator gets, and on how near the cores are for the
// moment.
constexpr int kPasses = 2;

// For one size, the results of each pass.
using Passes = std::vector<std::vector<Result>>;

// The geometric mean over the passes.
double time_of(const Passes& passes, std::size_t candidate) {
  double product = 1;
  for (const std::vector<Result>& pass : passes) product *= pass[candidate].microseconds;
  return std::pow(product, 1.0 / kPasses);
}

core::Topology topology_of_job(const Communicator& world, core::Settings settings) {
  settings.pod = core::placement_from_environment(settings).pod;
  core::PeerInfo own = core::describe_self(world.rank(), settings);
  own.host = world.hosts()[world.rank()];
  own.caches = core::cache_sizes();
  own.domains = core::machine_map().domains_of(own.processors, world.rank(), world.size());
  std::vector<core::PeerInfo> peers(world.size());
  tutti::check(tutti_all_gather(world.get(), &own, peers.data(), sizeof own, TUTTI_U8));
  std::vector<const core::PeerInfo*> pointers(peers.size());
  std::ranges::transform(peers, pointers.begin(), [](const core::PeerInfo& peer) { return &peer; });
  return core::topology_of(pointers, settings);
}

// Each list has the rising sizes of one collective.
std::vector<std::vector<Task>> tasks_of(const TuneOptions& options, const SelfLauncher& job) {
  std::vector<std::string> names = options.operations;
  for (const core::Meaning& meaning :
       std::span(core::kMeanings).first(names.empty() ? core::kMeanings.size() : 0))
    names.emplace_back(meaning.name);
  std::vector<std::vector<Task>> lists;
  for (const std::string& name : names) {
    BenchOptions sweep;
    sweep.operation = name;
    sweep.min_bytes = options.min_bytes;
    sweep.max_bytes = options.max_bytes;
    std::vector<Task>& tasks = lists.emplace_back(plan_sweep(sweep, job.ranks(), job.ranks_here()));
    if (tasks.front().ring)
      core::fail(TUTTI_INVALID_ARGUMENT, "sendrecv has one algorithm, so there is nothing to tune");
    if (tasks.front().collective != Collective::barrier)
      std::erase_if(tasks, [](const Task& task) { return task.count == 0; });
    if (tasks.empty())
      core::fail(TUTTI_INVALID_ARGUMENT, "{} bytes are too few for {} on {} ranks; raise -e",
                 options.max_bytes, name, job.ranks());
  }
  return lists;
}

class TableMaker {
 public:
  explicit TableMaker(std::size_t largest_bytes)
      : world_(Communicator::from_env({.algorithm = "auto"})),
        buffer_bytes_(core::round_up(largest_bytes + 1, core::kPage)),
        memory_(2 * buffer_bytes_ + core::kPage) {
    scenario_.settings = core::load_settings(nullptr);
    scenario_.settings.algorithm.clear();
    scenario_.tuning = read_tuning(scenario_.settings);
    scenario_.topology = topology_of_job(world_, scenario_.settings);
    table_.shape = shape_of(scenario_.topology);
    record({{"topology", describe(scenario_.topology)}, {"had_table", scenario_.tuning.has_value()}});
    say(fmt::format(
        "Tuning f32 sums on {}. \"now\" is what runs with {}.\n\n{:<15}{:>10}{:>11}{:>11}{:>10}  {}\n",
        describe(scenario_.topology), scenario_.tuning ? "the table in TUTTI_TUNING" : "no table",
        "collective", "bytes", "now us", "best us", "now/best", "best"));
  }

  void measure(const std::vector<std::vector<Task>>& lists) {
    std::byte* const in =
        memory_.data() + (0 - reinterpret_cast<std::uintptr_t>(memory_.data())) % core::kPage;
    std::map<const Task*, Passes> results;
    std::size_t steps = 0;
    for (const std::vector<Task>& tasks : lists) steps += kPasses * tasks.size();
    std::size_t done = 0;
    for (int pass = 0; pass < kPasses; ++pass) {
      for (std::size_t list = 0; list < lists.size(); ++list) {
        scenario_.demand = {.collective = lists[list].front().collective, .type = TUTTI_F32};
        Comparison& comparison =
            pass == 0 ? comparisons_.emplace_back(world_, scenario_) : comparisons_[list];
        comparison.open();
        for (std::size_t previous = 0; const Task& task : lists[list]) {
          if (is_speaker_)
            progress_.show(fmt::format("pass {} of {}: timing {} of {}", pass + 1, kPasses,
                                       meaning_of(task.collective).name, rounded_size(task.bytes())),
                           done++, steps);
          results[&task].push_back(comparison.run(task, in, in + buffer_bytes_));
          // Each choice holds from halfway between two measured sizes.
          const double halfway = std::sqrt(static_cast<double>(std::exchange(previous, task.block_bytes())) *
                                           static_cast<double>(task.block_bytes()));
          if (pass + 1 == kPasses && is_speaker_)
            evaluate(task, results[&task], static_cast<std::size_t>(halfway));
        }
        comparison.close();
      }
    }
  }

  int finish(const std::string& file) {
    world_.destroy();
    if (samples_.empty()) return kSuccess;
    progress_.hide();
    report_losses();
    fit_model();
    if (saw_wrong_result_)
      core::fail(TUTTI_INTERNAL_ERROR, "an algorithm gave a wrong result, so no table is written");
    core::write_document(file, table_.to_json());
    const std::string path = std::filesystem::absolute(file);
    record({{"table", path}});
    say(fmt::format("\nexport TUTTI_TUNING={}\n", shell_word(path)));
    return kSuccess;
  }

 private:
  void report_losses() {
    std::ranges::sort(losses_);
    const double middle = losses_[losses_.size() / 2];
    const auto above = std::ranges::count_if(losses_, [](double loss) { return loss > 1.1; });
    record(
        {{"median_ratio", middle}, {"worst_ratio", losses_.back()}, {"sizes_over_10_percent_slower", above}});
    say(fmt::format("\nnow/best: median {:.2f}, worst {:.2f}; {} of {} sizes are above 1.10\n", middle,
                    losses_.back(), above, losses_.size()));
    if (scenario_.topology.networked() || scenario_.topology.crowded()) return;
    const auto is_far = [](const Sample& sample) { return sample.result.distance == core::Distance::far; };
    const auto percent = 100 * std::ranges::count_if(samples_, is_far) / std::ssize(samples_);
    record({{"far_cores_percent", percent}});
    say(fmt::format("The cores were far from each other in {}% of the timings\n", percent));
  }

  void fit_model() {
    ProgressLine fitting(ProgressLine::Pace::animated);
    fitting.show("fitting the simulator to the timings");
    table_.model = calibrate(samples_);
    const Errors before = errors_of(scenario_.tuning ? &scenario_.tuning->model : nullptr, samples_);
    const Errors after = errors_of(&table_.model, samples_);
    fitting.hide();
    const auto in_percent = [](const Errors& errors) {
      return Json{{"median", 100 * errors.median}, {"ninth_decile", 100 * errors.ninth_decile}};
    };
    record({{"timings", samples_.size()},
            {"simulator_error_percent", {{"now", in_percent(before)}, {"fitted", in_percent(after)}}}});
    say(
        fmt::format("The simulator's error over {} timings: median {:.0f}% and ninth decile {:.0f}% now; "
                    "{:.0f}% and {:.0f}% once fitted to them\n",
                    samples_.size(), 100 * before.median, 100 * before.ninth_decile, 100 * after.median,
                    100 * after.ninth_decile));
  }

  static std::size_t choice_in(const Scenario& scenario, const std::vector<Result>& results) {
    const auto found =
        std::ranges::find(results, choose_plan(scenario).candidate.fingerprint(),
                          [](const Result& result) { return result.candidate->fingerprint(); });
    if (found == results.end()) core::fail(TUTTI_INTERNAL_ERROR, "the selector's choice was not measured");
    return found - results.begin();
  }

  void evaluate(const Task& task, const Passes& passes, std::size_t from_bytes) {
    scenario_.sizes = {task.block_bytes()};
    Scenario untuned = scenario_;
    untuned.tuning.reset();
    const std::vector<Result>& candidates = passes.front();
    const std::size_t by_model = choice_in(untuned, candidates);
    std::size_t best = by_model;
    for (std::size_t candidate = 0; candidate < candidates.size(); ++candidate)
      if (time_of(passes, candidate) < time_of(passes, best)) best = candidate;
    const bool is_worth_it = time_of(passes, by_model) > kLeadWorthKeeping * time_of(passes, best) &&
                             std::ranges::all_of(passes, [&](const auto& pass) {
                               return pass[best].microseconds < pass[by_model].microseconds;
                             });
    auto& choices = table_.choices[static_cast<std::size_t>(task.collective)];
    if (const std::string name = is_worth_it ? candidates[best].candidate->name : "auto";
        choices.empty() || choices.rbegin()->second.algorithm != name)
      choices[from_bytes] = {name, {}};

    const double now = time_of(passes, choice_in(scenario_, candidates));
    losses_.push_back(now / time_of(passes, best));
    say(fmt::format("{:<15}{:>10}{:>11.2f}{:>11.2f}{:>10.2f}  {}\n", meaning_of(task.collective).name,
                    task.bytes(), now, time_of(passes, best), losses_.back(),
                    candidates[best].candidate->name));
    Json wrong = Json::array();
    for (const std::vector<Result>& pass : passes)
      for (const Result& result : pass) {
        samples_.push_back({result, scenario_.sizes});
        if (!result.is_wrong) continue;
        saw_wrong_result_ = true;
        wrong.push_back(result.candidate->name);
        say(fmt::format("  {} gave a wrong result\n", result.candidate->name));
      }
    record_in("results", {{"collective", meaning_of(task.collective).name},
                          {"size", task.bytes()},
                          {"now_us", now},
                          {"best_us", time_of(passes, best)},
                          {"ratio", losses_.back()},
                          {"best", candidates[best].candidate->name},
                          {"wrong_plans", wrong}});
  }

  void say(const std::string& text) {
    if (is_speaker_) progress_.print(text);
  }

  Communicator world_;
  const bool is_speaker_ = world_.rank() == 0;
  std::size_t buffer_bytes_;
  std::vector<std::byte> memory_;
  Scenario scenario_;
  std::deque<Comparison> comparisons_;
  // These are rank 0's alone.
  core::Tuning table_;
  std::vector<Sample> samples_;
  std::vector<double> losses_;
  bool saw_wrong_result_ = false;
  ProgressLine progress_{ProgressLine::Pace::stepwise};
};

}  // namespace

int make_table(const TuneOptions& options) {
  const SelfLauncher job(options.job);
  const auto lists = tasks_of(options, job);
  core::Settings settings = core::load_settings(nullptr);
  read_tuning(settings);
  if (job.writes_files()) require_outputs({options.table_file});
  if (!job.is_rank()) return job.launch("tune");

  TableMaker maker(options.max_bytes);
  maker.measure(lists);
  return maker.finish(options.table_file);
}

}  // namespace tutti::cli
