// The steps of one rank for one round. The executor runs them and the checker proves them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/meaning.hpp"
#include "plan/place.hpp"
#include "plan/staging.hpp"

namespace tutti::core {

// How a block reaches another rank through shared memory.
enum class Route : std::uint8_t { line, short_slot, staged, window };
inline constexpr std::array kRoutes{Route::line, Route::short_slot, Route::staged, Route::window};
inline constexpr auto kRouteNames = std::to_array<std::string_view>({"line", "short", "staged", "window"});

// Such a route has one round, and slots of its own in host memory.
constexpr bool is_for_short_blocks(Route route) { return route <= Route::short_slot; }

constexpr std::string_view name_of(Route route) { return kRouteNames[static_cast<std::size_t>(route)]; }

enum class Action : std::uint8_t {
  // Wait until every peer has released the round `number` rounds before this one.
  acquire,
  copy,
  reduce,
  // Raise this rank's flag to stage `number`.
  post,
  // Wait until the flag of `peer` has reached stage `number`.
  wait,
  // Add a block to a message for or from `peer`. The message starts, unless `number` says that more follow.
  send,
  recv,
  // Wait until `number` of this round's messages for or from `peer` are complete.
  await_send,
  await_recv,
  // Declare that this rank is done with the round.
  release,
};

struct Step {
  Action action = Action::release;
  std::uint8_t destinations = 0;
  std::uint16_t sources = 0;
  std::uint16_t number = 0;
  std::uint16_t peer = 0;
  // Indexes Plan::operands: the destinations, then the sources.
  std::uint32_t first_operand = 0;
  // The block of this rank whose length the step moves.
  Place extent;
  // What it writes or sends is a partial sum, in the accumulator's type.
  bool partial = false;
  // It reduces the inputs of all ranks, in rank order.
  bool whole = false;

  bool operator==(const Step&) const = default;
};

// In Plan::summands, a source that is no single rank's input.
inline constexpr std::uint16_t kPartialSum = UINT16_MAX;

// What the plans of all ranks have in common.
struct Outline {
  Collective collective = Collective::barrier;
  int ranks = 1;
  int root = 0;
  int slices = 1;
  // How many consecutive pieces of each block a round has in flight.
  int pieces = 1;
  Route route = Route::line;
  Pool pool = Pool::line;
  // Cells in each rank's slot.
  int cells = 0;
  // About as many as the busiest rank has, which bounds the length of a piece.
  int spares = 0;
  bool everyone_hears_everyone = false;
  bool keeps_order = true;
  bool has_partial_sums = false;
  // Some rank passes on a block whose length it knows only if all are equally long.
  bool needs_even_counts = false;
  // Peers read outputs where they lie, and not only inputs.
  bool exposes_outputs = false;

  bool operator==(const Outline&) const = default;
  // Whether steps can name all its blocks. A rank that relays for very many others may need too many.
  bool is_addressable() const {
    return slices <= kMaxBlocks && cells <= kMaxBlocks && spares <= kMaxBlocks && pieces <= kMaxPieces;
  }
};

struct Plan {
  Outline outline;
  int spares = 0;
  std::vector<Step> steps;
  // For even and odd laps of the pool. They differ where two ranks swap cells.
  std::array<std::vector<Place>, 2> operands;
  // For each operand that a reduction reads, the rank whose input it holds.
  std::vector<std::uint16_t> summands;

  bool operator==(const Plan&) const = default;
  std::span<const Place> destinations(const Step& step, int lap) const {
    return std::span(operands[lap]).subspan(step.first_operand, step.destinations);
  }
  std::span<const Place> sources(const Step& step, int lap) const {
    return std::span(operands[lap]).subspan(step.first_operand + step.destinations, step.sources);
  }
  std::span<const std::uint16_t> summands_of(const Step& step) const {
    return std::span(summands).subspan(step.first_operand + step.destinations, step.sources);
  }
};

// Of a peer's per-rank buffers, a rank learns only where the input block meant for it lies.
constexpr bool is_mapped(const Meaning& meaning, Place buffer, int reader) {
  if (buffer.rank == reader) return true;
  if (buffer.space == Space::out) return meaning.out.shape == Shape::whole;
  return meaning.in.shape == Shape::whole || buffer.block == reader;
}

// The output block in which `rank` would keep a copy or a sum of `origin`.
constexpr Place output_for(const Meaning& meaning, int rank, Place origin) {
  return output(rank,
                meaning.out.shape == Shape::per_rank ? origin.rank
                : meaning.sliceable()                ? origin.block
                                                     : 0,
                origin.piece);
}

// What Step::whole claims.
bool is_whole_reduction(const Plan& plan, const Step& step);

std::string describe(Place place);
std::string describe(const Plan& plan, const Step& step, int lap);

}  // namespace tutti::core
