#include "check/checker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "check/expressions.hpp"
#include "check/step_rules.hpp"

namespace tutti::core {
namespace {

// Entry r counts the steps of rank r that are known to have happened.
using VectorClock = std::vector<std::uint32_t>;

struct Access {
  int rank;
  std::uint32_t step;
};

struct Location {
  std::optional<Expression> contents;
  // Blocks with equal numbers are equally long in every call, however uneven its counts.
  int length = 0;
  std::optional<Access> write;
  std::vector<Access> reads;
};

struct Post {
  int stage;
  VectorClock clock;
};

// One symbolic run. A refutation ends it by being thrown.
class Run {
 public:
  Run(std::span<const Plan> plans, int lap, bool in_place)
      : plans_(plans),
        outline_(plans.front().outline),
        meaning_(meaning_of(outline_.collective)),
        ranks_(outline_.ranks),
        blocks_(std::max({ranks_, outline_.slices, outline_.cells})),
        lap_(lap),
        in_place_(in_place),
        expressions_(blocks_, ranks_),
        locations_(std::size_t{3} * ranks_ * blocks_),
        clocks_(ranks_, VectorClock(ranks_)),
        posts_(ranks_) {}

  void prove() {
    for_each_block(meaning_.in, [&](int rank, int block) {
      Location& place = location(input(rank, block));
      place.contents = expressions_.of_input(rank, block);
      place.length = length_of(input(rank, block));
    });
    for (bool moved = true; moved;) {
      moved = false;
      for (int rank = 0; rank < ranks_; ++rank)
        while (!finished(rank) && try_step(rank)) moved = true;
    }
    for (int rank = 0; rank < ranks_; ++rank)
      if (!finished(rank)) explain_deadlock(rank);
    check_exits();
    for_each_block(meaning_.out, [&](int rank, int block) { check_output(rank, block); });
  }

 private:
  template <class Visit>
  void for_each_block(Side side, Visit visit) const {
    for (int rank = 0; rank < ranks_; ++rank)
      for (int block = 0; side.exists_on(rank, outline_.root) && block < side.blocks(ranks_, outline_.slices);
           ++block)
        visit(rank, block);
  }

  Location& location(Place place) {
    if (in_place_ && place.space == Space::in && meaning_.out.exists_on(place.rank, outline_.root)) {
      const Alias alias = meaning_.alias(place.rank);
      const int block = place.block - alias.in + alias.out;
      if (block >= 0 && block < meaning_.out.blocks(ranks_, outline_.slices))
        place = output(place.rank, block);
    }
    const int space = place.space == Space::cell ? 2 : static_cast<int>(place.space);
    return locations_[(space * ranks_ + place.rank) * blocks_ + place.block];
  }

  int length_of(Place place) const {
    if (place.space == Space::out) {
      const Origin origin = meaning_.origin(place.rank, place.block, ranks_, outline_.root);
      place = input(origin.first_rank, origin.block);
    }
    return (meaning_.out.shape == Shape::per_rank ? place.rank * blocks_ : 0) + place.block;
  }

  Access next_of(int rank) const { return {rank, clocks_[rank][rank]}; }
  const Step& step_at(Access access) const { return plans_[access.rank].steps[access.step]; }
  bool finished(int rank) const { return next_of(rank).step == plans_[rank].steps.size(); }
  bool knows(int rank, Access access) const {
    return access.rank == rank || clocks_[rank][access.rank] > access.step;
  }
  std::string name(Access access) const {
    return name_step(plans_[access.rank], access.rank, access.step, lap_);
  }

  [[noreturn]] void refute(Property property, const std::string& explanation) const {
    throw Refutation{property, fmt::format("{}{}{}", in_place_ ? "in place, " : "",
                                           lap_ == 1 ? "on odd laps, " : "", explanation)};
  }

  bool try_step(int rank) {
    const Step& step = step_at(next_of(rank));
    VectorClock& clock = clocks_[rank];
    if (step.action == Action::wait) {
      // The earliest post that satisfies a wait gives the fewest guarantees.
      const auto post = std::ranges::find_if(posts_[step.peer],
                                             [&](const Post& made) { return made.stage >= step.number; });
      if (post == posts_[step.peer].end()) return false;
      std::ranges::transform(clock, post->clock, clock.begin(),
                             [](auto a, auto b) { return std::max(a, b); });
    }
    if (step.action == Action::copy || step.action == Action::reduce) move(next_of(rank));
    ++clock[rank];
    if (step.action == Action::post) posts_[rank].push_back({step.number, clock});
    return true;
  }

  void move(Access access) {
    const Step& step = step_at(access);
    const Plan& plan = plans_[access.rank];
    const int length = length_of(step.extent);
    std::vector<Expression> operands;
    for (const Place source : plan.sources(step, lap_)) operands.push_back(read(access, source, length));
    const bool copies = step.action == Action::copy;
    const Expression value = copies ? operands.front() : expressions_.reduction(operands);
    for (const Place destination : plan.destinations(step, lap_)) {
      // The executor skips a copy onto itself.
      if (copies && &location(destination) == &location(plan.sources(step, lap_).front())) continue;
      write(access, destination, value, length);
    }
  }

  Expression read(Access access, Place place, int length) {
    Location& source = location(place);
    if (place.space != Space::cell && place.rank != access.rank) {
      if (clocks_[access.rank][place.rank] == 0)
        refute(Property::contract,
               fmt::format("{} may run before rank {} has entered the call", name(access), place.rank));
      borrowings_.emplace_back(place.rank, access);
    }
    if (source.write) require_order(*source.write, access, place);
    if (!source.contents)
      refute(Property::race,
             fmt::format("{} may read {} before anything is written there", name(access), describe(place)));
    if (source.length != length)
      refute(Property::bounds,
             fmt::format("{} reads {} with another block's length", name(access), describe(place)));
    source.reads.push_back(access);
    return *source.contents;
  }

  void write(Access access, Place place, Expression value, int length) {
    Location& destination = location(place);
    if (place.space == Space::out && length_of(place) != length)
      refute(Property::bounds,
             fmt::format("{} writes {} with another block's length", name(access), describe(place)));
    if (destination.write) require_order(*destination.write, access, place);
    for (const Access earlier : destination.reads) require_order(earlier, access, place);
    destination = {value, length, access, {}};
  }

  void require_order(Access earlier, Access later, Place place) const {
    if (!knows(later.rank, earlier))
      refute(Property::race, fmt::format("{} and {} touch {} in no fixed order", name(earlier), name(later),
                                         describe(place)));
  }

  [[noreturn]] void explain_deadlock(int rank) const {
    std::string chain;
    std::vector<bool> visited(ranks_);
    for (; !visited[rank] && !finished(rank); rank = step_at(next_of(rank)).peer) {
      visited[rank] = true;
      chain += fmt::format("{}{}", chain.empty() ? "" : ", then ", name(next_of(rank)));
    }
    refute(Property::deadlock,
           chain + (finished(rank) ? ", which is never posted" : ", which closes a cycle"));
  }

  void check_exits() const {
    for (const auto& [owner, access] : borrowings_)
      if (!knows(owner, access))
        refute(Property::contract,
               fmt::format("{} may run after rank {} has left the call", name(access), owner));
    const bool is_barrier = meaning_.out.shape == Shape::none;
    if (!is_barrier && !outline_.everyone_hears_everyone) return;
    for (int rank = 0; rank < ranks_; ++rank)
      for (int peer = 0; peer < ranks_; ++peer)
        if (clocks_[rank][peer] == 0)
          refute(is_barrier ? Property::result : Property::contract,
                 fmt::format("rank {} may leave before rank {} has entered", rank, peer));
  }

  void check_output(int rank, int block) {
    const Origin origin = meaning_.origin(rank, block, ranks_, outline_.root);
    std::vector<Expression> inputs;
    for (int source = origin.first_rank; source < origin.end_rank; ++source)
      inputs.push_back(expressions_.of_input(source, origin.block));
    const Expression wanted = meaning_.reduces ? expressions_.reduction(inputs) : inputs.front();
    const std::optional<Expression> found = location(output(rank, block)).contents;
    if (found == wanted) return;
    const Refutation fault =
        found ? expressions_.contrast(*found, wanted) : Refutation{Property::result, "is never written"};
    refute(fault.property, fmt::format("{} {}", describe(output(rank, block)), fault.explanation));
  }

  std::span<const Plan> plans_;
  const Outline& outline_;
  const Meaning& meaning_;
  int ranks_;
  int blocks_;
  int lap_;
  bool in_place_;
  Expressions expressions_;
  std::vector<Location> locations_;
  std::vector<VectorClock> clocks_;
  std::vector<std::vector<Post>> posts_;
  // Reads of a peer's own buffers, with that peer.
  std::vector<std::pair<int, Access>> borrowings_;
};

}  // namespace

std::string_view name_of(Property property) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"bounds", "deadlock", "race", "result", "order", "rounding", "contract"});
  return kNames[static_cast<std::size_t>(property)];
}

std::optional<Refutation> refute(std::span<const Plan> plans, bool in_place) {
  if (plans.empty() || plans.front().outline.ranks != std::ssize(plans))
    return Refutation{Property::bounds, "each rank needs one plan"};
  for (int rank = 0; rank < std::ssize(plans); ++rank)
    if (auto refutation = refute_alone(plans[rank], plans.front().outline, rank)) return refutation;
  const bool laps_differ =
      std::ranges::any_of(plans, [](const Plan& plan) { return plan.operands[0] != plan.operands[1]; });
  try {
    for (int lap = 0; lap < (laps_differ ? 2 : 1); ++lap) {
      Run(plans, lap, false).prove();
      if (in_place) Run(plans, lap, true).prove();
    }
  } catch (const Refutation& refutation) {
    return refutation;
  }
  return std::nullopt;
}

}  // namespace tutti::core
