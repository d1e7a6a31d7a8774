#include "mpi/comm/summary.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tutti/error.hpp>
#include <vector>

namespace tutti::mpi {
namespace {

constexpr std::string_view kAsJson = "json";

// None needs escaping in JSON.
constexpr std::array<const char*, kOutcomes> kOutcomeWords{
    "taken",
    "summed in Tutti's order over MPI: the communicator is little used",
    "left to MPI: the communicator is little used",
    "left to MPI: the communicator has one rank",
    "left to MPI: an intercommunicator",
    "left to MPI: the communicator has ranks of another job",
    "left to MPI: a user's operator, MPI_MINLOC or MPI_MAXLOC",
    "left to MPI: Tutti lacks this operator on this datatype",
    "left to MPI: it is faster for this copy",
    "left to MPI: an invalid argument",
    "left to MPI: buffers may lie on a GPU",
    "left to MPI: Tutti could not be set up",
};

}  // namespace

bool Summary::is_requested() {
  const std::string_view value = variable(kVariable);
  if (!value.empty() && value != "0" && value != "1" && value != kAsJson)
    throw Error(TUTTI_INVALID_ARGUMENT, fmt::format("{} is '{}'; it must be 0, 1 or json", kVariable, value));
  return value == "1" || value == kAsJson;
}

void Summary::turn_on() {
  if (is_on_.exchange(true, std::memory_order_relaxed)) return;
  static const pid_t owner = getpid();
  // A program that uses sessions, or that gives up, never reaches MPI_Finalize.
  static_cast<void>(std::atexit([] {
    try {
      if (summary.is_on() && getpid() == owner) print(summary.take_counts(), fmt::format("of pid {}", owner));
    } catch (const std::exception&) {
      // Memory has run out.
    }
  }));
}

Summary::Counts Summary::take_counts() {
  is_on_.store(false, std::memory_order_relaxed);
  Counts counts{};
  std::ranges::transform(counts_, counts.begin(), [](std::atomic<Count>& count) {
    return count.exchange(0, std::memory_order_relaxed);
  });
  return counts;
}

void Summary::print_for(Handle comm) {
  const Counts own = take_counts();
  Counts sums{};
  int rank = 0;
  int ranks = 0;
  require_success(library->comm_rank(comm, &rank));
  require_success(library->comm_size(comm, &ranks));
  require_success(library->call(Routine::Reduce, own.data(), sums.data(), static_cast<int>(own.size()),
                                library->int64, library->sum, 0, comm));
  if (rank == 0) print(sums, fmt::format("summed over {} rank{}", ranks, ranks == 1 ? "" : "s"));
}

void Summary::print(const Counts& counts, std::string_view whose) {
  const bool as_json = variable(kVariable) == kAsJson;
  std::vector<std::string> rows;
  Count taken = 0;
  Count all = 0;
  for (std::size_t index = 0; index < counts.size(); ++index) {
    if (counts[index] == 0) continue;
    all += counts[index];
    taken += static_cast<Outcome>(index % kOutcomes) == Outcome::taken ? counts[index] : 0;
    const auto routine = name_of(static_cast<Routine>(index / kOutcomes));
    const char* const outcome = kOutcomeWords[index % kOutcomes];
    rows.push_back(as_json ? fmt::format(R"({{"routine": "{}", "count": {}, "outcome": "{}"}})", routine,
                                         counts[index], outcome)
                           : fmt::format("tutti:   {:<27}{:>11} {}\n", routine, counts[index], outcome));
  }
  const std::string text =
      as_json ? fmt::format(
                    R"({{"version": 1, "taken": {}, "total": {}, "mpi": "{}", "scope": "{}", "calls": [{}]}})"
                    "\n",
                    taken, all, library->constants.name, whose, fmt::join(rows, ", "))
              : fmt::format("tutti: took {} of {} blocking collectives from {}, {}\n{}", taken, all,
                            library->constants.name, whose, fmt::join(rows, ""));
  static_cast<void>(std::fputs(text.c_str(), stderr));
}

}  // namespace tutti::mpi
