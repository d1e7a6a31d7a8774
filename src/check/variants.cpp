#include "check/variants.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "check/step_rules.hpp"

namespace tutti::core {
namespace {

bool is_private(const Plan& plan, Place place) {
  return place.space == Space::spare || (place.is_buffer() && plan.outline.route != Route::window);
}

std::span<const Place> operands_of(const Plan& plan, const Step& step, int lap) {
  return std::span(plan.operands[lap]).subspan(step.first_operand, step.destinations + step.sources);
}

// Visits the steps that peers could notice. The release is the last of them.
class StepWalk {
 public:
  explicit StepWalk(const Plan& plan) : plan_(plan), awaited_sends_(plan.outline.ranks) {}

  const Step& next() {
    newly_awaited_.clear();
    for (;; ++index_) {
      const Step& step = plan_.steps[index_];
      if (step.action == Action::await_send) {
        awaited_sends_[step.peer] = std::max(awaited_sends_[step.peer], step.number);
        newly_awaited_.push_back(step.peer);
      } else if (!is_private_copy(step)) {
        return plan_.steps[index_++];
      }
    }
  }

  std::size_t latest() const { return index_ - 1; }
  bool has_awaited_less_than(const StepWalk& other) const {
    return std::ranges::any_of(other.newly_awaited_,
                               [&](int peer) { return awaited_sends_[peer] < other.awaited_sends_[peer]; });
  }

 private:
  bool is_private_copy(const Step& step) const {
    const auto hidden = [&](Place place) { return is_private(plan_, place); };
    return step.action == Action::copy && std::ranges::all_of(operands_of(plan_, step, 0), hidden) &&
           std::ranges::all_of(operands_of(plan_, step, 1), hidden);
  }

  const Plan& plan_;
  std::size_t index_ = 0;
  std::vector<std::uint16_t> awaited_sends_;
  std::vector<int> newly_awaited_;
};

bool look_alike(const Plan& plan, const Step& step, const Plan& other_plan, const Step& other) {
  const auto form = [](const Step& of) { return std::tie(of.action, of.number, of.peer, of.destinations); };
  const auto alike = [&](Place a, Place b) { return a == b || (is_private(plan, a) && is_private(plan, b)); };
  return form(step) == form(other) &&
         std::ranges::equal(operands_of(plan, step, 0), operands_of(other_plan, other, 0), alike) &&
         std::ranges::equal(operands_of(plan, step, 1), operands_of(other_plan, other, 1), alike);
}

}  // namespace

std::optional<Refutation> refute_variant(const Plan& separate, const Plan& in_place, int rank) {
  StepWalk ordinary(separate);
  StepWalk variant(in_place);
  for (;;) {
    const Step& step = ordinary.next();
    if (!look_alike(separate, step, in_place, variant.next()) || variant.has_awaited_less_than(ordinary))
      return Refutation{Property::contract, fmt::format("peers can tell {} from its counterpart in place",
                                                        name_step(separate, rank, ordinary.latest(), 0))};
    if (step.action == Action::release) return std::nullopt;
  }
}

}  // namespace tutti::core
