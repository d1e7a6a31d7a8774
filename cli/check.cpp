#include <fmt/format.h>

#include "base/error.hpp"
#include "check/builtin.hpp"
#include "commands.hpp"

namespace tutti::cli {
namespace {

using namespace core;

std::vector<Subject> subjects_of(const CheckOptions& options) {
  std::vector<Subject> subjects;
  for (const int ranks : options.ranks)
    for (const Topology& topology : topologies_of(Cluster(ranks))) subjects.push_back({topology});
  for (const std::string& layout : options.hosts)
    for (const Topology& topology : topologies_of(Cluster::parse(layout))) subjects.push_back({topology});
  return subjects.empty() ? default_subjects() : subjects;
}

}  // namespace

int check(const CheckOptions& options) {
  if (!options.file.empty())
    fail(TUTTI_UNSUPPORTED,
         "this release reads no plan files; run `tutti check` alone to prove the built-in plans");

  int proved = 0;
  int refuted = 0;
  const auto judge = [&](const Instance& instance) {
    const auto refutation = refute(instance.plans);
    ++(refutation ? refuted : proved);
    if (refutation)
      fmt::print("REFUTED {}\n  {}: {}\n", instance.describe(), name_of(refutation->property),
                 refutation->explanation);
  };
  for (const auto& [topology, only] : subjects_of(options)) {
    const int proved_before = proved;
    for (std::size_t index = 0; index < kMeanings.size(); ++index) {
      const auto collective = static_cast<Collective>(index);
      for (const Combination& levels :
           only.empty() ? combinations_for(collective, topology.cluster) : std::vector(1, only))
        for_each_instance(levels, collective, topology, judge);
    }
    fmt::print("{:<32}{:>6} plans proved{}\n", describe(topology), proved - proved_before,
               only.empty() ? "" : fmt::format(" ({} only)", Algorithm{only}.name()));
    static_cast<void>(std::fflush(stdout));
  }
  fmt::print("{} proved, {} refuted (bounds, deadlock, races, result, order, rounding, staging contract)\n",
             proved, refuted);
  return refuted == 0 ? kSuccess : kFailure;
}

}  // namespace tutti::cli
