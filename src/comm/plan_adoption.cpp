#include "comm/plan_adoption.hpp"

#include <algorithm>

#include "collective/collective_call.hpp"

namespace tutti::core {

void adopt_plan(Communicator& comm, std::shared_ptr<const ProvedPlan> plan) {
  constexpr std::uint64_t kUnsuited = 1;
  std::vector<std::uint64_t> offers(comm.topology.ranks(), !plan                        ? 0
                                                           : plan->suits(comm.topology) ? plan->hash()
                                                                                        : kUnsuited);
  gather_as(Routine::use_plan, comm.collectives, offers);

  if (const auto unsuited = std::ranges::find(offers, kUnsuited); unsuited != offers.end())
    fail(TUTTI_INVALID_ARGUMENT,
         "the plan of rank {} was proved for other hosts; prove it with this communicator",
         unsuited - offers.begin());
  if (const auto change = std::ranges::adjacent_find(offers, std::not_equal_to()); change != offers.end())
    fail(TUTTI_INVALID_ARGUMENT, "ranks {} and {} have different plans; give all ranks the same",
         change - offers.begin(), change - offers.begin() + 1);
  if (plan && !fit(plan->on(Route::staged)->outline(), kGiB, kGreatestWidening, comm.topology))
    fail(TUTTI_UNSUPPORTED, "the plan '{}' does not fit the staging memory; raise TUTTI_BUFFSIZE",
         plan->name());
  comm.collectives.adopt(std::move(plan));
}

}  // namespace tutti::core
