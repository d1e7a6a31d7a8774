#include "cli/check/full_proof.hpp"

#include <future>
#include <mutex>
#include <numeric>

#include "base/text.hpp"
#include "cli/check/refutation.hpp"

namespace tutti::cli {
namespace {

using namespace core;

struct ProofTask {
  std::size_t subject;
  Collective collective;
  Combination levels;
};

std::vector<ProofScope> subjects_of(const ScenarioOptions& options) {
  std::vector<ProofScope> subjects;
  for (const Cluster& cluster : clusters_of(options))
    for (const Topology& topology : topologies_of(cluster)) subjects.push_back({topology});
  if (subjects.empty()) subjects = default_subjects();
  if (options.algorithm.empty()) return subjects;
  Combination levels = parse_preference(options.algorithm, "--algo").levels;
  std::ranges::replace(levels, nullptr, find_family("mesh"));
  std::erase_if(subjects, [](const ProofScope& subject) { return !subject.only.empty(); });
  for (ProofScope& subject : subjects) subject.only = levels;
  return subjects;
}

class FullProof {
 public:
  explicit FullProof(const CheckOptions& options)
      : subjects_(subjects_of(options.scenario)), proved_(subjects_.size()), tasks_left_(subjects_.size()) {
    for (std::size_t subject = 0; subject < subjects_.size(); ++subject) {
      const auto& [topology, only] = subjects_[subject];
      for (std::size_t index = 0; index < kMeanings.size(); ++index) {
        const auto collective = static_cast<Collective>(index);
        require_checkable(collective, topology.ranks(), kPipelineDepth);
        for (const Combination& levels :
             only.empty() ? combinations_for(collective, topology.cluster) : std::vector(1, only)) {
          tasks_.push_back({subject, collective, levels});
          ++tasks_left_[subject];
        }
      }
    }
  }

  int run() {
    // Each thread holds a whole plan, so large ones take turns.
    const bool is_large = std::ranges::any_of(
        subjects_, [](const ProofScope& subject) { return subject.topology.ranks() > kMaxLocalRanks; });
    const cpu_set_t processors = allowed_processors();
    std::vector<std::future<void>> workers(is_large ? 1 : std::min(CPU_COUNT(&processors), kMostWorkers));
    show_progress();
    for (auto& worker : workers) worker = std::async(std::launch::async, [this] { work(); });
    for (auto& worker : workers) worker.get();

    const int proved = std::reduce(proved_.begin(), proved_.end());
    progress_.hide();
    record({{"verdict", refutations_.empty() ? "proved" : "refuted"},
            {"properties", split(kProperties, ',')},
            {"proved", proved},
            {"refutations", refutations_}});
    print_text(fmt::format("{} proved, {} refuted ({})\n", proved, refutations_.size(), kProperties));
    return refutations_.empty() ? kSuccess : kFailure;
  }

 private:
  static constexpr int kMostWorkers = 8;

  void work() {
    for (std::size_t index = next_++; index < tasks_.size(); index = next_++) {
      const ProofTask& task = tasks_[index];
      int proved = 0;
      for_each_instance(
          task.levels, task.collective, subjects_[task.subject].topology, [&](const Instance& instance) {
            const auto refutation = refute(instance.plans);
            refutation ? note(to_json(*refutation, instance.describe(), {kMiB}, instance.plans.topology))
                       : static_cast<void>(++proved);
          });
      finish(task, proved);
    }
  }

  void note(const Json& refutation) {
    const std::lock_guard lock(mutex_);
    refutations_.push_back(refutation);
    progress_.print(render_refutation(refutation));
  }

  void finish(const ProofTask& task, int proved) {
    const std::lock_guard lock(mutex_);
    proved_[task.subject] += proved;
    --tasks_left_[task.subject];
    for (; reported_ < subjects_.size() && tasks_left_[reported_] == 0; ++reported_) {
      const auto& [topology, only] = subjects_[reported_];
      const std::string name = describe(topology) + describe_domains(topology.cluster);
      const std::string algorithm = only.empty() ? "" : Algorithm{only}.name();
      const Json subject{{"topology", name},
                         {"proved", proved_[reported_]},
                         {"only", only.empty() ? Json() : Json(algorithm)}};
      record_in("subjects", subject);
      progress_.print(fmt::format("{:<32}{:>6} plans proved{}\n", name, proved_[reported_],
                                  only.empty() ? "" : fmt::format(" ({} only)", algorithm)));
    }
    ++finished_;
    show_progress();
  }

  void show_progress() {
    if (reported_ < subjects_.size())
      progress_.show("proving the plans for " + describe(subjects_[reported_].topology), finished_,
                     tasks_.size());
  }

  const std::vector<ProofScope> subjects_;
  std::vector<ProofTask> tasks_;
  std::atomic<std::size_t> next_{0};

  std::mutex mutex_;
  // By subject.
  std::vector<int> proved_;
  std::vector<int> tasks_left_;
  Json refutations_ = Json::array();
  std::size_t finished_ = 0;
  std::size_t reported_ = 0;
  ProgressLine progress_{ProgressLine::Pace::animated};
};

}  // namespace

int prove_everything(const CheckOptions& options) { return FullProof(options).run(); }

}  // namespace tutti::cli
