#include "plan/blueprint.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/suggestion.hpp"
#include "base/text.hpp"
#include "plan/staging.hpp"

namespace tutti::core {
namespace {

constexpr int kMostChunksOfABuffer = 4096;
constexpr std::size_t kLongestPlanName = 64;
// A flag numbers the phases, and lowering adds a few of its own.
constexpr int kLongestChain = 4087;
static_assert(kLongestChain <= kMaxStage - 8);

}  // namespace

Collective collective_named(std::string_view name) {
  if (const auto collective = find_collective(name)) return *collective;
  fail(TUTTI_INVALID_ARGUMENT, "the collective is '{}'; choose from {}{}", printable(std::string(name), 40),
       fmt::format("{}", fmt::join(kCollectiveNames, ", ")), did_you_mean(name, kCollectiveNames));
}

Blueprint::Blueprint(const std::string& name, Collective collective, int ranks, int chunks, int root)
    : name_(printable(name, kLongestPlanName)),
      collective_(collective),
      ranks_(ranks),
      chunks_(chunks),
      root_(meaning().rooted() ? root : 0) {
  if (!meaning().moves_data())
    fail(TUTTI_UNSUPPORTED, "a barrier has no chunks to plan with; choose its family with TUTTI_ALGO");
  require_range("the number of ranks", ranks, 1, kMostBlueprintRanks);
  require_range("the number of chunks in a block", chunks, 1,
                meaning().sliceable() ? kMostChunksOfABuffer : kMaxPieces);
  require_range("the root", root, 0, ranks - 1);
}

int Blueprint::chunks_in(Space buffer, int rank) const {
  const Side side = buffer == Space::in ? meaning().in : meaning().out;
  return side.exists_on(rank, root_) ? side.blocks(ranks_) * chunks_ : 0;
}

void Blueprint::require_chunk(Space buffer, int rank, int chunk) const {
  require_range("the rank", rank, 0, ranks_ - 1);
  if (chunks_in(buffer, rank) == 0)
    fail(TUTTI_INVALID_ARGUMENT, "in {}, only the root has an {}, and rank {} is not the root",
         meaning().name, buffer == Space::in ? "input" : "output", rank);
  require_range(buffer == Space::in ? "the input chunk" : "the output chunk", chunk, 0,
                chunks_in(buffer, rank) - 1);
}

const Blueprint::Step& Blueprint::step_at(int step) const {
  if (step < 0 || step >= std::ssize(steps_))
    fail(TUTTI_INVALID_ARGUMENT, "this plan has no step {} so far", step);
  return steps_[step];
}

int Blueprint::add(Step step) {
  require_range("the rank", step.rank, 0, ranks_ - 1);
  for (const int source : step.from) step.phase = std::max(step.phase, step_at(source).phase + 1);
  if (step.phase > kLongestChain || steps_.size() == kMostBlueprintSteps)
    fail(TUTTI_UNSUPPORTED, "{}{}a plan may have {} steps, and {} in a chain", origin_,
         origin_.empty() ? "" : ": ", kMostBlueprintSteps, kLongestChain);
  step.origin = origin_;
  steps_.push_back(std::move(step));
  return static_cast<int>(steps_.size()) - 1;
}

int Blueprint::take(int rank, int chunk) {
  require_chunk(Space::in, rank, chunk);
  if (const auto known = inputs_.find({rank, chunk}); known != inputs_.end()) return known->second;
  const int step = add({Kind::input, rank, chunk});
  return inputs_[{rank, chunk}] = step;
}

int Blueprint::copy(int from, int rank) { return add({Kind::copy, rank, 0, {from}}); }

int Blueprint::reduce(std::span<const int> from, int rank) {
  if (!meaning().reduces)
    fail(TUTTI_INVALID_ARGUMENT, "{} has no operator to reduce with; copy instead", meaning().name);
  require_range("the number of operands", static_cast<int>(from.size()), 1, ranks_);
  return add({Kind::reduce, rank, 0, {from.begin(), from.end()}});
}

void Blueprint::deliver(int step, int chunk) {
  const int rank = step_at(step).rank;
  require_chunk(Space::out, rank, chunk);
  if (const auto maker = name_maker_of(place_of(Space::out, rank, chunk)))
    fail(TUTTI_INVALID_ARGUMENT, "{} makes output chunk {} of rank {} already", *maker, chunk, rank);
  if (steps_[step].kind == Kind::input || steps_[step].output) step = copy(step, rank);
  steps_[step].output = chunk;
  outputs_[{rank, chunk}] = step;
}

std::optional<std::string> Blueprint::name_maker_of(Place output) const {
  const auto maker = outputs_.find({output.rank, output.block * pieces() + output.piece});
  if (output.space != Space::out || maker == outputs_.end()) return std::nullopt;
  const std::string& origin = steps_[maker->second].origin;
  return origin.empty() ? fmt::format("step {}", maker->second) : origin;
}

std::uint64_t Blueprint::hash() const {
  std::uint64_t hash = mix(mix(mix(mix(1, static_cast<int>(collective_)), ranks_), chunks_), root_);
  for (const Step& step : steps_) {
    hash = mix(mix(mix(mix(hash, static_cast<int>(step.kind)), step.rank), step.chunk),
               step.output.value_or(-1));
    for (const int source : step.from) hash = mix(hash, source);
  }
  return hash;
}

Schedule Blueprint::schedule() const {
  std::vector<bool> needed(steps_.size());
  for (std::size_t index = steps_.size(); index-- > 0;) {
    if (steps_[index].output) needed[index] = true;
    for (const int source : steps_[index].from) needed[source] = needed[source] || needed[index];
  }

  Schedule result(collective_, ranks_, root_, slices(), pieces());
  std::vector<Value> values(steps_.size());
  std::vector<Value> sources;
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const Step& step = steps_[index];
    if (!needed[index]) continue;
    sources.clear();
    for (const int source : step.from) sources.push_back(values[source]);
    // An output must go through the operator, which also shows the checker what it lacks.
    const bool reduces = sources.size() > 1 || (step.output && meaning().reduces &&
                                                (result[sources.front()].summands < ranks_ || ranks_ == 1));
    values[index] = step.kind == Kind::input ? result.take(place_of(Space::in, step.rank, step.chunk))
                    : reduces                ? result.reduce(step.phase, step.rank, sources)
                                             : result.copy(step.phase, step.rank, sources.front());
    if (step.output) result.deliver(values[index], place_of(Space::out, step.rank, *step.output));
  }
  return result;
}

}  // namespace tutti::core
