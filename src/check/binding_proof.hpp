// Shows that binding leaves a plan as it was proved.
#pragma once

#include "check/refutation.hpp"
#include "plan/bound_plan.hpp"

namespace tutti::core {

// A made-up call in which every place has an offset of its own, and every block a length of its own, so that
// both can be read back from a bound plan.
class BindingProof {
 public:
  // In a short call the first piece of each block has a few bytes, and the others have none.
  enum class Length : std::uint8_t { long_call, short_call };

  // The cluster must outlive this.
  BindingProof(const Outline& outline, const Cluster& cluster, Length length);
  BindingProof(const BindingProof&) = delete;
  BindingProof& operator=(const BindingProof&) = delete;
  ~BindingProof() = default;

  // The plan must have passed the checker.
  BoundPlan bind(const Plan& plan, int rank, int lap) const;
  std::optional<Refutation> refute(const Plan& plan, int rank, int lap,
                                   std::span<const BoundStep> bound) const;

 private:
  std::optional<Place> place_of(BoundOperand operand, int rank) const;
  std::size_t bytes_in_round(Space space, int block) const;
  std::size_t length_of(const Step& step) const;

  Outline outline_;
  const Cluster& cluster_;
  Length length_;
  Geometry geometry_;
  // By space.
  std::array<std::vector<Extent>, 2> blocks_;
  Binding binding_;
};

}  // namespace tutti::core
