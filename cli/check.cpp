#include <fmt/format.h>

#include "base/error.hpp"
#include "check/builtin.hpp"
#include "commands.hpp"

namespace tutti::cli {

int check(const CheckOptions& options) {
  using namespace core;
  if (!options.file.empty())
    fail(TUTTI_UNSUPPORTED,
         "this release reads no plan files; run `tutti check` alone to prove the built-in plans");
  const std::vector<int> rank_counts = options.ranks.empty() ? proved_rank_counts() : options.ranks;
  fmt::print("Rank counts: {}\n", fmt::join(rank_counts, ", "));

  int proved = 0;
  int refuted = 0;
  for (const Algorithm& algorithm : algorithms()) {
    const int proved_before = proved;
    for (const int ranks : rank_counts) {
      for (const Instance& instance : instances_of(algorithm, ranks)) {
        const auto refutation = refute(instance);
        ++(refutation ? refuted : proved);
        if (refutation)
          fmt::print("REFUTED {}\n  {}: {}\n", instance.describe(), name_of(refutation->property),
                     refutation->explanation);
      }
    }
    fmt::print("{:<16}{:<10}{:>5} plans proved\n", meaning_of(algorithm.collective).name, algorithm.name,
               proved - proved_before);
    static_cast<void>(std::fflush(stdout));
  }
  fmt::print("{} proved, {} refuted (bounds, deadlock, races, result, order, rounding, staging contract)\n",
             proved, refuted);
  return refuted == 0 ? kSuccess : kFailure;
}

}  // namespace tutti::cli
