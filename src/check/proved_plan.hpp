// The only form in which a user's plan reaches the selector, and so the executor.
#pragma once

#include "check/plans.hpp"
#include "plan/blueprint.hpp"

namespace tutti::core {

// JSON or MSCCL's XML. Throws Refuted for thread blocks that race or deadlock.
Blueprint load_blueprint(const std::string& file);

class ProvedPlan {
 public:
  // Lowers it for the topology and proves the steps of all ranks, or throws Refuted.
  static ProvedPlan prove(const Blueprint& blueprint, const Topology& topology);

  const std::string& name() const { return name_; }
  std::uint64_t hash() const { return hash_; }
  const Schedule& schedule() const { return schedule_; }
  // Null if it cannot take that route. It can always be staged.
  const Plans* on(Route route) const {
    const std::optional<Plans>& plans = by_route_[static_cast<std::size_t>(route)];
    return plans ? &*plans : nullptr;
  }
  // Set if ranks sum in different orders, so that it serves only exact reductions.
  const std::optional<Refutation>& order_fault() const { return order_fault_; }
  // Whether the proof holds there too.
  bool suits(const Topology& topology) const;

 private:
  explicit ProvedPlan(const Blueprint& blueprint)
      : name_(blueprint.name()), hash_(blueprint.hash()), schedule_(blueprint.schedule()) {}

  std::string name_;
  std::uint64_t hash_;
  Schedule schedule_;
  std::array<std::optional<Plans>, kRoutes.size()> by_route_;
  std::optional<Refutation> order_fault_;
};

}  // namespace tutti::core
