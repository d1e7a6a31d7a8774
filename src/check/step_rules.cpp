#include "check/step_rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <limits>

namespace tutti::core {
namespace {

static_assert(kMaxStage == std::numeric_limits<decltype(Step::number)>::max());

bool is_message(const Step& step) { return step.action == Action::send || step.action == Action::recv; }
bool is_await(const Step& step) {
  return step.action == Action::await_send || step.action == Action::await_recv;
}

// Walks the steps of one rank. Each rule returns what is wrong, or null.
class Rules {
 public:
  Rules(const Plan& plan, const Topology& topology, int rank, int lap)
      : plan_(plan),
        outline_(plan.outline),
        meaning_(meaning_of(outline_.collective)),
        topology_(topology),
        rank_(rank),
        lap_(lap),
        messages_(2 * static_cast<std::size_t>(outline_.ranks)) {}

  const char* bounds(const Step& step) const {
    const bool uses_flag = step.action == Action::post || step.action == Action::wait;
    if (uses_flag && step.number < 1) return "has a stage that no flag can hold";
    if (step.action == Action::wait || is_message(step) || is_await(step)) {
      if (step.peer >= outline_.ranks || step.peer == rank_) return "names no peer";
      if (topology_.near(rank_, step.peer) != uses_flag)
        return uses_flag ? "cannot see that rank's flag" : "has no network link to that rank";
    }
    if (const char* fault = arity(step)) return fault;
    return step.destinations + step.sources == 0 ? nullptr : operands(step);
  }

  const char* contract(const Step& step) {
    if ((step.action == Action::release) != (&step == &plan_.steps.back()))
      return "must be a release if, and only if, it is the last";
    if (step.action == Action::acquire) {
      if (step.number == 0) return "waits for the release of its own round";
      lag_ = std::min<int>(lag_, step.number);
    }
    if (step.action == Action::post) {
      if (lag_ > kFlagDepth) return "writes a flag before its last readers are known to have released it";
      if (step.number <= stage_) return "does not raise the flag";
      stage_ = step.number;
    }
    for (const Place place : plan_.destinations(step, lap_))
      if (place.space == Space::cell && lag_ > depth_of(outline_.pool))
        return "writes a slot before its last users are known to have released it";
    return count_messages(step);
  }

 private:
  struct Messages {
    int started = 0;
    int awaited = 0;
  };

  const char* arity(const Step& step) const {
    if (step.action != Action::copy && step.action != Action::reduce) {
      const int blocks = meaning_.moves_data() ? 1 : 0;
      const bool right = step.sources == (step.action == Action::send ? blocks : 0) &&
                         step.destinations == (step.action == Action::recv ? blocks : 0);
      return right ? nullptr : "has too few or too many operands";
    }
    if (step.action == Action::reduce && !meaning_.reduces)
      return "reduces in a collective that has no operator";
    if (step.destinations < 1 || step.destinations > 2) return "needs one or two destinations";
    if (step.sources < 1 || step.sources > (step.action == Action::copy ? 1 : outline_.ranks))
      return "has too few or too many sources";
    return nullptr;
  }

  const char* operands(const Step& step) const {
    if (!step.extent.is_buffer() || step.extent.rank != rank_ || !exists(step.extent))
      return "takes its length from a block that its rank does not have";
    if (step.partial && !outline_.has_partial_sums) return "has no room for a partial sum";
    if (step.whole != (step.action == Action::reduce && is_whole_reduction(plan_, step)))
      return "is wrong about whether it reduces the inputs of all ranks";
    for (const Place place : plan_.destinations(step, lap_)) {
      if (!exists(place)) return "writes out of bounds";
      if (place.space == Space::in) return "writes an input";
      if (place.space == Space::out && place.rank != rank_) return "writes a peer's output";
      if (place.space == Space::out && step.partial) return "writes a partial sum to an output";
      if (!reaches(place)) return "writes out of reach";
    }
    for (const Place place : plan_.sources(step, lap_)) {
      if (!exists(place)) return "reads out of bounds";
      if (!reaches(place)) return "reads out of reach";
      if (step.action == Action::send && place.is_buffer() && place.rank != rank_)
        return "sends a peer's buffer";
    }
    return nullptr;
  }

  const char* count_messages(const Step& step) {
    if (step.action == Action::release) {
      const auto pending = [](Messages count) { return count.awaited < count.started; };
      return std::ranges::any_of(messages_, pending) ? "comes before every message is awaited" : nullptr;
    }
    if (!is_message(step) && !is_await(step)) return nullptr;
    const bool sends = step.action == Action::send || step.action == Action::await_send;
    Messages& count = messages_[2 * step.peer + (sends ? 1 : 0)];
    if (is_await(step)) {
      count.awaited = std::max<int>(count.awaited, step.number);
      return step.number > count.started ? "awaits a message that has not started" : nullptr;
    }
    if (step.number == 0) {
      ++count.started;
      return nullptr;
    }
    // The last step is a release, so there is a next.
    const Step& next = *(&step + 1);
    const bool continues = meaning_.moves_data() && next.action == step.action && next.peer == step.peer;
    return continues ? nullptr : "promises more blocks, but none follows";
  }

  bool exists(Place place) const {
    return place.rank < outline_.ranks &&
           place.block <
               (place.space == Space::spare ? plan_.spares : blocks_in(outline_, place.space, place.rank)) &&
           place.piece < (place.is_buffer() ? outline_.pieces : 1);
  }

  bool reaches(Place place) const {
    if (place.rank == rank_) return true;
    if (place.space == Space::spare || !topology_.near(rank_, place.rank)) return false;
    return place.space == Space::cell ||
           (outline_.route == Route::window && is_mapped(meaning_, place, rank_) &&
            (place.space == Space::in || outline_.exposes_outputs));
  }

  const Plan& plan_;
  const Outline& outline_;
  const Meaning& meaning_;
  const Topology& topology_;
  int rank_;
  int lap_;
  int lag_ = INT_MAX;
  int stage_ = 0;
  // By peer, receives and then sends.
  std::vector<Messages> messages_;
};

const char* fault_of_whole(const Plan& plan, const Outline& outline) {
  if (plan.outline != outline) return "differs in outline from that of rank 0";
  if (outline.root < 0 || outline.root >= outline.ranks) return "has a root that is no rank";
  if (outline.slices < 1 || (outline.slices > 1 && !meaning_of(outline.collective).sliceable()))
    return "slices buffers that cannot be sliced";
  if (outline.pieces < 1 || outline.cells < 0 || plan.spares < 0 || plan.spares > kMaxBlocks ||
      !outline.is_addressable())
    return "has a number of blocks or pieces that steps cannot name";
  if (plan.steps.empty()) return "is empty";
  const std::size_t operands =
      std::min({plan.operands[0].size(), plan.operands[1].size(), plan.summands.size()});
  for (const Step& step : plan.steps)
    if (std::size_t{step.first_operand} + step.destinations + step.sources > operands)
      return "lacks operands";
  return nullptr;
}

}  // namespace

std::string name_step(const Plan& plan, int rank, std::size_t index, int lap) {
  return fmt::format("step {} of rank {} ({})", index, rank, describe(plan, plan.steps[index], lap));
}

std::optional<Refutation> refute_alone(const Plan& plan, const Outline& outline, const Topology& topology,
                                       int rank) {
  if (const char* fault = fault_of_whole(plan, outline))
    return Refutation{Property::bounds, fmt::format("the plan of rank {} {}", rank, fault)};
  for (int lap = 0; lap < (plan.operands[0] == plan.operands[1] ? 1 : 2); ++lap) {
    Rules rules(plan, topology, rank, lap);
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      const auto refuted = [&](Property property, const char* fault) {
        return Refutation{property, fmt::format("this step {}", fault), {name_step(plan, rank, index, lap)}};
      };
      if (const char* fault = rules.bounds(plan.steps[index])) return refuted(Property::bounds, fault);
      if (const char* fault = rules.contract(plan.steps[index])) return refuted(Property::contract, fault);
    }
  }
  return std::nullopt;
}

}  // namespace tutti::core
