// soak FAULTS [FIRST_SEED [JOBS_AT_ONCE [FRONT_END]]]
#include <fmt/ranges.h>
#include <sched.h>
#include <sys/wait.h>

#include "base/text.hpp"
#include "soak/judge.hpp"

namespace tutti::test {
namespace {

// CTest reports it as a skipped test.
constexpr int kSomeWereSkipped = 77;

struct Arguments {
  int faults;
  int first_seed;
  int jobs_at_once;
  std::optional<FrontEnd> only;
};

struct Tally {
  std::array<std::atomic<int>, Trial::kFaultNames.size()> by_fault;
  std::atomic<int> at_start_up;
  std::atomic<std::int64_t> results_checked;
  std::atomic<int> passed;
  std::atomic<int> failed;
  std::atomic<int> hung;
  std::atomic<int> left_a_process;

  std::atomic<int>& of(Verdict verdict) {
    return *std::array{&passed, &failed, &hung, &left_a_process}[static_cast<std::size_t>(verdict)];
  }
};

struct Section {
  int faults = 0;
  std::unique_ptr<Launcher> launcher;
  std::string missing;
  Shared<Tally> tally;
};

class Soak {
 public:
  explicit Soak(const Arguments& arguments) : arguments_(arguments) {}

  int run() {
    if (!may_cut_) fmt::print("this user may not create network namespaces, so no link is cut\n");
    const auto start = Clock::now();
    for (int number = 0; number < arguments_.faults; ++number) ++sections_[draw(number).front_end].faults;
    for (auto& [front_end, section] : sections_) section.launcher = make_launcher(front_end);
    for (auto& [front_end, section] : sections_) section.missing = section.launcher->find_what_is_missing();
    const Shared<std::atomic<int>> taken;
    in_children(arguments_.jobs_at_once, [&](int) {
      for (int number = (*taken)++; number < arguments_.faults; number = (*taken)++) attempt(draw(number));
    });
    return summarize((Clock::now() - start) / 1s);
  }

 private:
  Trial draw(int number) const {
    const std::uint64_t seed = arguments_.first_seed + number;
    return {arguments_.only.value_or(front_end_of(seed)), seed, may_cut_, arguments_.jobs_at_once};
  }

  void attempt(const Trial& trial) const {
    const Section& section = sections_.at(trial.front_end);
    if (!section.missing.empty()) return;
    Tally& tally = *section.tally;
    const auto record = [&](const Outcome& outcome) {
      ++tally.by_fault[static_cast<std::size_t>(trial.fault)];
      tally.at_start_up += trial.at_start_up ? 1 : 0;
      tally.results_checked += outcome.results_checked;
      ++tally.of(outcome.verdict);
      if (outcome.verdict != Verdict::passed)
        fmt::print("FAILED: {}\n{}To repeat it: soak 1 {} {} {}\n\n", trial.describe(), outcome.account,
                   trial.seed, arguments_.jobs_at_once,
                   kFrontEndNames[static_cast<std::size_t>(trial.front_end)]);
      return 0;
    };
    int status = -1;
    waitpid(start_process([&] { return record(judge(trial, *section.launcher)); }), &status, 0);
    if (status != 0) record({.verdict = Verdict::failed, .account = "  the judge itself has failed\n"});
  }

  int summarize(std::int64_t seconds) const {
    fmt::print("{:8}{:>8}{:>10}{:>10}{:>8}{:>8}{:>8}{:>16}\n", "", fmt::join(Trial::kFaultNames, ""),
               "start-up", "results", "passed", "failed", "hung", "left a process");
    int passed = 0;
    int skipped = 0;
    for (const auto& [front_end, section] : sections_) {
      const Tally& tally = *section.tally;
      fmt::print("{:8}", kFrontEndNames[static_cast<std::size_t>(front_end)]);
      if (!section.missing.empty()) {
        fmt::print("    {} skipped: {}\n", section.faults, section.missing);
        skipped += section.faults;
        continue;
      }
      for (const auto& count : tally.by_fault) fmt::print("{:>8}", count.load());
      fmt::print("{:>10}{:>10}{:>8}{:>8}{:>8}{:>16}\n", tally.at_start_up.load(),
                 tally.results_checked.load(), tally.passed.load(), tally.failed.load(), tally.hung.load(),
                 tally.left_a_process.load());
      passed += tally.passed;
    }
    const int failed = arguments_.faults - passed - skipped;
    fmt::print("{} faults in {} s: {} passed, {} did not, {} skipped\n", arguments_.faults, seconds, passed,
               failed, skipped);
    return failed > 0 ? 1 : skipped > 0 ? kSomeWereSkipped : 0;
  }

  Arguments arguments_;
  bool may_cut_ = may_enter_namespaces(CLONE_NEWNET);
  std::map<FrontEnd, Section> sections_;
};

std::optional<Arguments> parse_arguments(std::span<char*> words) {
  const auto number = [&](std::size_t place, int fallback) {
    return static_cast<int>(place < words.size() ? core::parse_integer(words[place]).value_or(-1) : fallback);
  };
  Arguments arguments{number(1, 0), number(2, 1), number(3, 16), std::nullopt};
  if (arguments.faults <= 0 || arguments.first_seed < 0 || arguments.jobs_at_once <= 0 || words.size() > 5)
    return std::nullopt;
  if (words.size() < 5) return arguments;
  const auto* const name = std::ranges::find(kFrontEndNames, std::string_view(words[4]));
  if (name == kFrontEndNames.end()) return std::nullopt;
  arguments.only = static_cast<FrontEnd>(name - kFrontEndNames.begin());
  return arguments;
}

}  // namespace
}  // namespace tutti::test

int main(int argc, char** argv) try {
  using namespace tutti::test;
  if (const auto arguments = parse_arguments({argv, argv + argc})) return Soak(*arguments).run();
  fmt::print(stderr, "usage: soak FAULTS [FIRST_SEED [JOBS_AT_ONCE [{}]]]\nExample: soak 1000\n",
             fmt::join(kFrontEndNames, "|"));
  return 2;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "soak: %s\n", error.what()));
  return 1;
}
