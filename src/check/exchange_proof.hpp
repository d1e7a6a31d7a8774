// The proof of the synchronisation of dispatch and combine.
#pragma once

#include <span>

#include "check/refutation.hpp"
#include "plan/exchange_plan.hpp"

namespace tutti::core {

// Each directed link has a clock, so the proof grows with the fourth power of the ranks.
inline constexpr int kMostRanksOfAnExchangeProof = 16;

struct ExchangeVerdict {
  // Orders of sends and receives that were proved.
  int schedules = 0;
  std::optional<Refutation> refutation;
};

// Shows over consecutive rounds that no wait is endless, that no two accesses to a region race, and that
// every read sees its own round. In each round a rank may or may not send the next before it receives. Up to
// 3 ranks all such schedules are tried, and beyond that those in which at most one rank differs from the
// rest.
ExchangeVerdict prove_exchange(std::span<const ExchangePlan> plans, const Topology& topology);
// Of the plans that the library runs.
ExchangeVerdict prove_exchange(const Topology& topology);

}  // namespace tutti::core
