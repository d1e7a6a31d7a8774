#include "soak/judge.hpp"

#include <fmt/ranges.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "base/machine.hpp"
#include "base/text.hpp"
#include "soak/ledger.hpp"

namespace tutti::test {
namespace {

using Fault = Trial::Fault;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kUntilHang = 60s;
// Less than the timeout of a job whose victim is killed, so that no timeout can stand in for noticing a
// death.
constexpr Seconds kUntilNamed = 20s;
constexpr Seconds kUntilAllAreGone = 10s;

struct Breach : std::runtime_error {
  Breach(Verdict found, const std::string& reason) : runtime_error(reason), verdict(found) {}

  Verdict verdict;
};

void require(bool holds, const std::string& reason, Verdict verdict = Verdict::failed) {
  if (!holds) throw Breach(verdict, reason);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

class Hearing {
 public:
  Hearing(const Trial& trial, const Launcher& launcher) : trial_(trial) {
    if (trial.fault == Fault::cut) network_.emplace();
    for (int rank = 0; rank < trial.ranks; ++rank) {
      everyone_.push_back(rank);
      if (rank != trial.victim) survivors_.push_back(rank);
    }
    launcher.start({trial, ledger_.folder(), network_ ? &*network_ : nullptr});
  }

  Outcome hold() {
    Outcome outcome;
    try {
      await_moment();
      strike();
      await_end();
      weigh_reports();
    } catch (const Breach& breach) {
      outcome.verdict = breach.verdict;
      outcome.account = fmt::format("  {}\n{}", breach.what(), transcript());
      sweep();
    }
    for (const int rank : everyone_)
      outcome.results_checked += std::stoll(ledger_.find(rank, "checked").value_or("0"));
    return outcome;
  }

 private:
  bool has(int rank, const std::string& event) const { return ledger_.find(rank, event).has_value(); }
  bool has_given_up(int rank) const { return has(rank, "error") || has(rank, "ended"); }
  bool has_any_given_up() const {
    return std::ranges::any_of(everyone_, [&](int rank) { return has_given_up(rank); });
  }
  bool have_all(const std::vector<int>& ranks, const std::string& event) const {
    return std::ranges::all_of(ranks, [&](int rank) { return has(rank, event); });
  }
  pid_t pid_of(int rank) const { return std::stoi(ledger_.find(rank, "started").value()); }

  void await(const std::string& what, Seconds longest, const std::function<bool()>& condition,
             Verdict otherwise = Verdict::hung) {
    require(ledger_.wait_until(condition, longest), fmt::format("waited {} s for {}", longest.count(), what),
            otherwise);
  }

  void await_moment() {
    await("the job to start", kUntilHang, [&] {
      return has_any_given_up() ||
             (trial_.at_start_up ? has(trial_.victim, "started") : have_all(everyone_, "joined"));
    });
    std::this_thread::sleep_for(std::chrono::microseconds(trial_.microseconds));
    require(!ledger_.wait_until([&] { return has_any_given_up(); }, 0s), "the job failed before the fault");
  }

  static void signal(pid_t victim, int number) {
    require(kill(victim, number) == 0, "the victim was gone before the fault");
  }

  void strike() {
    const pid_t target = pid_of(trial_.victim);
    switch (trial_.fault) {
      case Fault::kill: signal(target, SIGKILL); break;
      case Fault::stop:
      case Fault::pause: signal(target, SIGSTOP); break;
      case Fault::cut: TwoHosts::cut_wire(); break;
      case Fault::absence:
      case Fault::delay:
        ledger_.raise("away");
        await("the victim to stay away", kUntilHang,
              [&] { return has(trial_.victim, "away") || has_any_given_up(); });
        require(has(trial_.victim, "away"), "the job failed before the fault");
    }
    if (!trial_.is_harmless()) return;
    std::this_thread::sleep_for(std::chrono::microseconds(trial_.lasts_microseconds));
    if (trial_.fault == Fault::pause) kill(target, SIGCONT);
    ledger_.lower("away");
  }

  void await_end() {
    if (!trial_.is_harmless())
      await("an error on every survivor",
            kUntilNamed + Seconds(trial_.needs_timeout() ? trial_.timeout_seconds : 0),
            [&] { return std::ranges::all_of(survivors_, [&](int rank) { return has_given_up(rank); }); });
    ledger_.raise("over");
    await("the survivors to end", kUntilHang, [&] { return have_all(survivors_, "ended"); });
    if ((trial_.fault == Fault::stop || trial_.fault == Fault::absence) && !trial_.is_mpi() &&
        !has(trial_.victim, "ended"))
      kill(pid_of(trial_.victim), SIGKILL);
    await("the victim to end", kUntilHang, [&] { return has(trial_.victim, "ended"); });
    await(
        "the job's last process to end", kUntilAllAreGone, [&] { return has(kLauncher, "ended"); },
        Verdict::left_a_process);
  }

  void weigh_reports() const {
    for (const int rank : everyone_) {
      const auto expect = [&](bool holds, std::string_view otherwise) {
        require(holds, fmt::format("rank {} {}", rank, otherwise));
      };
      const bool has_succeeded = ledger_.find(rank, "ended") == "0";
      expect(!has(rank, "wrong"), "has a wrong result");
      if (trial_.is_harmless()) {
        expect(!has(rank, "error") && has_succeeded, "has failed, though the fault was harmless");
        expect(ledger_.find(rank, "checked").value_or("0") != "0", "has compared no result");
      } else if (rank == trial_.victim) {
        // One that is cut off can only blame the others.
        expect(trial_.fault != Fault::cut || has_succeeded, "has not ended cleanly");
      } else {
        const auto error = ledger_.find(rank, "error");
        expect(error || trial_.may_be_ended_first(), "has ended without an error");
        expect(!error || names_victim(*error) || (trial_.may_be_ended_first() && names_a_death(*error)),
               fmt::format("does not blame pid {}", pid_of(trial_.victim)));
        expect(has_succeeded == trial_.can_shrink(), has_succeeded ? "hides the failure" : "has failed");
        // Unless all have joined, the survivors may have no communicator in common.
        expect(!trial_.can_shrink() || trial_.at_start_up ||
                   ledger_.find(rank, "shrunk") == fmt::to_string(fmt::join(survivors_, " ")),
               "has not gone on with exactly the survivors");
      }
    }
  }

  // Whoever ends the job kills healthy ranks too.
  static bool names_a_death(std::string_view text) {
    return contains(text, "was killed") || contains(text, "was lost");
  }

  bool names_victim(std::string_view text) const {
    if (const std::size_t cause = text.rfind("first cause"); cause != std::string_view::npos)
      text.remove_prefix(cause);
    if (const std::size_t named = text.find("pid "); named != std::string_view::npos) {
      const std::string_view pid = text.substr(named + 4);
      if (pid.substr(0, pid.find_first_not_of("0123456789")) == std::to_string(pid_of(trial_.victim)))
        return true;
    }
    return trial_.at_start_up && names_victim_or_its_host(text);
  }

  // A rank that never came has no pid, and its neighbours may have been waiting for it to speak for their
  // host.
  bool names_victim_or_its_host(std::string_view text) const {
    if (const std::size_t colon = text.find(": "); colon != std::string_view::npos)
      text.remove_prefix(colon + 2);
    std::vector<int> mates;
    for (const int rank : everyone_)
      if (trial_.host_of(rank) == trial_.host_of(trial_.victim)) mates.push_back(rank);
    for (unsigned choice = 1; choice < 1U << mates.size(); ++choice) {
      std::vector<int> named;
      for (std::size_t place = 0; place < mates.size(); ++place)
        if ((choice >> place & 1) != 0) named.push_back(mates[place]);
      if (std::ranges::count(named, trial_.victim) == 0 || (named.size() > 1 && trial_.hosts == 1)) continue;
      if (text.starts_with(core::name_ranks(named) + " ") ||
          text.starts_with("the host of " + core::name_ranks(named) + " "))
        return true;
    }
    return false;
  }

  std::string transcript() const {
    std::string text;
    for (const Ledger::Entry& entry : ledger_.entries())
      text += fmt::format("  {:>2} {} {}\n", entry.rank, entry.event, entry.text);
    return text + core::read_text_file(ledger_.folder() + "/output");
  }

  // The launcher adopts the job's orphans, so killing its children again and again reaches all.
  void sweep() {
    if (!has(kLauncher, "started")) return;
    for (int round = 0; round < 50 && !ledger_.wait_until([&] { return has(kLauncher, "ended"); }, 100ms);
         ++round)
      for (const auto& entry : std::filesystem::directory_iterator("/proc"))
        if (const auto pid = core::parse_integer(entry.path().filename().string());
            pid && core::process_statistic(*pid, core::ProcessField::parent) == pid_of(kLauncher))
          kill(*pid, SIGKILL);
  }

  const Trial& trial_;
  std::vector<int> everyone_;
  std::vector<int> survivors_;
  std::optional<TwoHosts> network_;
  Ledger ledger_;
};

}  // namespace

Outcome judge(const Trial& trial, const Launcher& launcher) {
  Outcome outcome = Hearing(trial, launcher).hold();
  // A launcher that has reported its end is about to exit.
  if (outcome.verdict == Verdict::passed) wait(nullptr);
  return outcome;
}

}  // namespace tutti::test
