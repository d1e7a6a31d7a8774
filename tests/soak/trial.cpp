#include "soak/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <vector>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

// In per cent, in the order of FrontEnd. The cheaper a job is to start, the more of them run.
constexpr std::array kShares{80, 8, 4, 3, 3, 2};

constexpr double kPatientSeconds = 30;

// Long enough that no healthy rank is kept off the cores for as long, or lags as far while XLA compiles.
double impatient_seconds(FrontEnd front_end, int jobs_at_once) {
  return (1.5 + 0.05 * jobs_at_once) * (front_end == FrontEnd::jax ? 2 : 1);
}

}  // namespace

FrontEnd front_end_of(std::uint64_t seed) {
  std::vector<std::pair<double, FrontEnd>> turns;
  for (std::size_t index = 0; index < kShares.size(); ++index)
    for (int turn = 0; turn < kShares[index]; ++turn)
      turns.emplace_back(1.0 * turn / kShares[index], static_cast<FrontEnd>(index));
  std::ranges::sort(turns);
  return turns[seed % turns.size()].second;
}

Trial::Trial(FrontEnd struck, std::uint64_t number, bool may_cut, int jobs_at_once)
    : front_end(struck), seed(number) {
  std::mt19937_64 random(seed);
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  // The others start through MPI, a store or a coordinator, whose own waits know nothing of a fault.
  const bool is_native = front_end == FrontEnd::native;
  fault = std::array{Fault::kill, Fault::kill,    Fault::kill, Fault::kill,  Fault::stop,
                     Fault::stop, Fault::absence, Fault::cut,  Fault::pause, Fault::delay}[below(10)];
  if (fault == Fault::cut && !(may_cut && is_native)) fault = Fault::absence;
  ranks = 2 + below(is_native ? 6 : 4);
  hosts = std::min(ranks, std::array{1, 1, 2, 3}[below(4)]);
  uses_tcp = below(4) == 0;
  victim = below(ranks);
  at_start_up =
      below(5) == 0 && is_native && (fault == Fault::kill || fault == Fault::stop || fault == Fault::pause);
  microseconds = below(at_start_up ? std::array{500, 3000, 15'000}[below(3)] : 150'000);
  // Their first calls are slow.
  if (is_mpi() || front_end == FrontEnd::torch) microseconds *= 4;
  lasts_microseconds = below(900'000);
  has_small_staging = below(2) == 0;
  if (fault == Fault::cut) hosts = 2;
  timeout_seconds = needs_timeout() ? impatient_seconds(front_end, jobs_at_once) : kPatientSeconds;
}

Variables Trial::variables_of(int rank, const std::string& folder) const {
  Variables variables{{"SOAK_FOLDER", folder},
                      {"SOAK_RANK", std::to_string(rank)},
                      {"SOAK_RANKS", std::to_string(ranks)},
                      {"SOAK_SEED", std::to_string(seed)},
                      {"SOAK_VICTIM", std::to_string(victim)},
                      {"TUTTI_TIMEOUT", fmt::format("{}", timeout_seconds)}};
  if (front_end != FrontEnd::native) variables["TUTTI_CONNECT_TIMEOUT"] = fmt::format("{}", kPatientSeconds);
  if (has_small_staging) variables["TUTTI_BUFFSIZE"] = std::to_string(kSmallStaging);
  if (uses_tcp) variables["TUTTI_TRANSPORT"] = "tcp";
  if (hosts > 1) variables["TUTTI_HOST"] = fmt::format("host{}", host_of(rank));
  return variables;
}

std::string Trial::describe() const {
  return fmt::format("seed {}, {}: {} of rank {} of {} on {} hosts{}, {} us after {}", seed,
                     kFrontEndNames[static_cast<std::size_t>(front_end)],
                     kFaultNames[static_cast<std::size_t>(fault)], victim, ranks, hosts,
                     uses_tcp ? " over tcp" : "", microseconds,
                     at_start_up ? "it has started" : "all have joined");
}

}  // namespace tutti::test
