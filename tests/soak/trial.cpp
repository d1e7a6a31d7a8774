#include "soak/trial.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/text.hpp"
#include "soak/program.hpp"
#include "support/namespaces.hpp"
#include "support/process_state.hpp"
#include "support/recovery.hpp"

namespace tutti::test {
namespace {

using Fault = Trial::Fault;

constexpr double kPatientSeconds = 30;
constexpr double kImpatientSeconds = 1.5;

struct Ledger {
  std::atomic<int> victim_pid;
  std::atomic<int> joined;
  std::atomic<bool> is_injected;
  std::atomic<bool> is_lifted;
  // The victim cannot say so with its exit status.
  std::atomic<bool> saw_wrong_result;
};

class RankRun {
 public:
  RankRun(const Trial& trial, Ledger& ledger, int rank) : trial_(trial), ledger_(ledger), rank_(rank) {}

  void run(const Id& id) {
    const auto holdings = [] {
      return std::tuple(open_descriptors(), running_threads(), mapped_segment_bytes(),
                        shared_bytes("tutti-memory", "Size:"));
    };
    const auto before = holdings();
    live(id);
    EXPECT_TRUE(eventually([&] { return holdings() == before; }, 5s))
        << "descriptors, threads or mappings are left: " << testing::PrintToString(holdings());
  }

 private:
  bool is_victim() const { return rank_ == trial_.victim; }

  void live(const Id& id) {
    const bool needs_timeout = !trial_.is_harmless() && (trial_.fault != Fault::kill || trial_.at_start_up);
    const Options options{.timeout_seconds = needs_timeout ? kImpatientSeconds : kPatientSeconds,
                          .staging_bytes = trial_.seed % 2 == 0 ? kSmallStaging : 0,
                          .transport = trial_.uses_tcp ? "tcp" : "",
                          .host = trial_.hosts > 1 ? fmt::format("host{}", trial_.host_of(rank_)) : ""};
    std::optional<Comm> world;
    try {
      world.emplace(id, rank_, trial_.ranks, options);
      ++ledger_.joined;
      work(*world);
      EXPECT_TRUE(trial_.is_harmless());
    } catch (const Error& error) {
      // One that is cut off can only blame the others.
      if (is_victim() && trial_.fault == Fault::cut) return;
      EXPECT_TRUE(ledger_.is_injected && !trial_.is_harmless()) << error.what();
      EXPECT_TRUE(names_victim(error.what()))
          << "pid " << ledger_.victim_pid << " is not blamed in: " << error.what();
      // Unless all have joined, the survivors may have no communicator in common.
      if (world && !trial_.at_start_up) recover(*world);
    }
  }

  void work(const Comm& world) {
    Program program(world, trial_.seed);
    for (std::array<int, 1> is_over{}; is_over[0] == 0; world.all_reduce(is_over, TUTTI_MAX)) {
      for (int step = 0; step < 4; ++step) {
        if (is_victim() && ledger_.is_injected) dawdle();
        try {
          program.step();
        } catch (const Error&) {
          // The world first, lest its ranks wait for this one while it tidies up.
          world.abort();
          ledger_.saw_wrong_result = ledger_.saw_wrong_result || testing::Test::HasFailure();
          throw;
        }
        if (testing::Test::HasFailure()) ledger_.saw_wrong_result = true;
      }
      is_over[0] = ledger_.is_lifted ? 1 : 0;
    }
  }

  void dawdle() {
    if (trial_.fault == Fault::absence) std::this_thread::sleep_for(1h);
    if (trial_.fault != Fault::delay || ledger_.is_lifted) return;
    std::this_thread::sleep_for(std::chrono::microseconds(trial_.seed * 7919 % 600'000));
    ledger_.is_lifted = true;
  }

  void recover(const Comm& world) const {
    const Comm rest = carry_on(world, {.timeout_seconds = 5});
    for (int rank = 0; rank < trial_.ranks; ++rank)
      EXPECT_EQ(world.translate_rank(rank, rest) == TUTTI_NO_RANK, rank == trial_.victim)
          << "of rank " << rank;
    rest.set_timeout(kPatientSeconds);
    Program program(rest, trial_.seed + 1);
    for (int step = 0; step < 3; ++step) program.step();
    rest.barrier();
  }

  bool names_victim(std::string_view text) const {
    if (const std::size_t cause = text.rfind("first cause"); cause != std::string_view::npos)
      text.remove_prefix(cause);
    if (const std::size_t named = text.find("(pid "); named != std::string_view::npos) {
      const std::string_view pid = text.substr(named + 5);
      if (pid.substr(0, pid.find_first_not_of("0123456789")) == std::to_string(ledger_.victim_pid))
        return true;
    }
    return trial_.at_start_up && names_victim_or_its_host(text);
  }

  // A rank that never came has no pid, and its neighbours may have been waiting for it to speak for their
  // host.
  bool names_victim_or_its_host(std::string_view text) const {
    text.remove_prefix(text.find(": ") + 2);
    std::vector<int> mates;
    for (int rank = 0; rank < trial_.ranks; ++rank)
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

  const Trial& trial_;
  Ledger& ledger_;
  int rank_;
};

}  // namespace

Trial::Trial(std::uint64_t number, bool may_cut) : seed(number) {
  std::mt19937_64 random(seed);
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  fault = std::array{Fault::kill, Fault::kill,    Fault::kill, Fault::kill,  Fault::stop,
                     Fault::stop, Fault::absence, Fault::cut,  Fault::pause, Fault::delay}[below(10)];
  if (fault == Fault::cut && !may_cut) fault = Fault::stop;
  ranks = 2 + below(6);
  hosts = std::min(ranks, std::array{1, 1, 2, 3}[below(4)]);
  uses_tcp = below(4) == 0;
  victim = below(ranks);
  at_start_up = below(5) == 0 && fault != Fault::absence && fault != Fault::delay && fault != Fault::cut;
  microseconds = below(at_start_up ? std::array{500, 3000, 15'000}[below(3)] : 150'000);
  if (fault == Fault::cut) hosts = 2;
}

std::string Trial::describe() const {
  return fmt::format("seed {}: {} of rank {} of {} on {} hosts{}, {} us after {}", seed,
                     kFaultNames[static_cast<std::size_t>(fault)], victim, ranks, hosts,
                     uses_tcp ? " over tcp" : "", microseconds,
                     at_start_up ? "it has started" : "all have joined");
}

void Trial::run() const {
  SCOPED_TRACE(describe());
  std::optional<TwoHosts> network;
  if (fault == Fault::cut) network.emplace();
  const Id id = create_id();
  const Shared<Ledger> ledger;
  std::map<int, Child> children;
  const auto start = [&](int rank) {
    children.emplace(rank, [&] {
      SCOPED_TRACE(fmt::format("rank {}", rank));
      if (rank == victim) ledger->victim_pid = getpid();
      if (rank == victim && network) network->move_to_far_host();
      RankRun(*this, *ledger, rank).run(id);
    });
  };
  for (int rank = 0; rank <= victim; ++rank) start(rank);
  const pid_t target = children.at(victim).pid();
  // It must strike while this thread still starts the others.
  std::jthread injector([&] {
    EXPECT_TRUE(eventually([&] { return at_start_up ? ledger->victim_pid != 0 : ledger->joined == ranks; }));
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
    ledger->is_injected = true;
    if (fault == Fault::cut) TwoHosts::cut_wire();
    if (fault == Fault::kill) kill(target, SIGKILL);
    if (fault == Fault::stop || fault == Fault::pause) kill(target, SIGSTOP);
    if (fault != Fault::pause) return;
    std::this_thread::sleep_for(std::chrono::microseconds(seed * 7919 % 900'000));
    kill(target, SIGCONT);
    ledger->is_lifted = true;
  });
  for (int rank = victim + 1; rank < ranks; ++rank) start(rank);
  injector.join();
  for (auto& [rank, child] : children)
    if (rank != victim || is_harmless() || fault == Fault::cut) child.expect_success();
  EXPECT_FALSE(ledger->saw_wrong_result);
}

}  // namespace tutti::test
