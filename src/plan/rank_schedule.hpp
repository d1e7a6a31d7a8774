// One rank's part of a schedule, with the place of every block that it shares. That is all that its steps
// depend on.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "plan/plan.hpp"

namespace tutti::core {

// On even and odd laps of the pool.
using ByLap = std::array<Place, 2>;

// Phases count from 1, and 0 stands for the start of the call.
struct RankSchedule {
  static constexpr std::uint32_t kNone = UINT32_MAX;

  // It is made once, and read in later phases, or in the same one by a block of greater depth.
  struct Block {
    // An input, an output, or scratch.
    Place to{Space::scratch, 0, 0};
    // An input that went into it, and so is as long.
    Place origin;
    std::uint32_t first_source = 0;
    // Indexes `places` if peers read it from a cell.
    std::uint32_t cell = kNone;
    std::uint16_t phase = 0;
    // How many inputs went into it.
    std::uint16_t summands = 1;
    std::uint16_t source_count = 0;
    std::uint8_t depth = 0;
    bool reduces = false;
  };
  struct Source {
    // Into `blocks` for one of this rank's, and into `places` for one in shared memory.
    std::uint32_t index;
    std::uint16_t holder;
    // As in a plan.
    std::uint16_t summand;
    // The phase after which its holder announces it.
    std::uint16_t ready;
    bool is_partial;
  };
  // By another rank. Within a phase, those of one rank are in the order of that rank's sources.
  struct Read {
    std::uint32_t block;
    std::uint16_t phase;
    std::uint16_t ready;
    std::uint16_t reader;
  };

  // An unfinished sum, which is neither rounded nor averaged yet.
  static bool is_partial(const Block& block, const Outline& outline) {
    return meaning_of(outline.collective).reduces && block.to.space != Space::out && block.summands > 1 &&
           block.summands < outline.ranks;
  }
  static std::uint16_t summand_of(const Block& block) {
    return block.summands > 1 ? kPartialSum : block.origin.rank;
  }

  std::span<const Source> sources_of(const Block& block) const {
    return std::span(sources).subspan(block.first_source, block.source_count);
  }
  Source own(std::uint32_t block, int rank, const Outline& outline) const {
    return {block, static_cast<std::uint16_t>(rank), summand_of(blocks[block]), 0,
            is_partial(blocks[block], outline)};
  }

  // These return the new index.
  std::uint32_t add(const Block& block) {
    blocks.push_back(block);
    return blocks.size() - 1;
  }
  std::uint32_t add_from(std::span<const Source> from, Block block, int rank) {
    block.to.rank = static_cast<std::uint16_t>(rank);
    block.first_source = sources.size();
    block.source_count = static_cast<std::uint16_t>(from.size());
    for (const Source& source : from) sources.push_back(source);
    return add(block);
  }
  std::uint32_t add_place(const ByLap& place) {
    places.push_back(place);
    return places.size() - 1;
  }

  int phases = 1;
  std::vector<Block> blocks;
  std::vector<Source> sources;
  std::vector<Read> reads;
  std::vector<ByLap> places;
};

}  // namespace tutti::core
