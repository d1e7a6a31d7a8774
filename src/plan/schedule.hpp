// What an algorithm emits: which blocks go where, and what is summed. Nothing of flags or staging.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/meaning.hpp"

namespace tutti::core {

enum class Space : std::uint8_t {
  in,
  out,
  // Schedules only: a result on its way to another rank.
  scratch,
  // Schedules only: the bare fact that a rank has entered the call.
  arrival,
  // Plans only: a part of the rank's staging slot.
  cell,
};

struct Place {
  Place() = default;
  constexpr Place(Space in_space, int of_rank, int index)
      : space(in_space),
        rank(static_cast<std::uint16_t>(of_rank)),
        block(static_cast<std::uint16_t>(index)) {}
  bool operator==(const Place&) const = default;

  Space space = Space::in;
  std::uint16_t rank = 0;
  std::uint16_t block = 0;
};

constexpr Place input(int rank, int block = 0) { return {Space::in, rank, block}; }
constexpr Place output(int rank, int block = 0) { return {Space::out, rank, block}; }
constexpr Place scratch(int rank, int block = 0) { return {Space::scratch, rank, block}; }

// The rank that owns `to` carries it out.
struct Transfer {
  Place to;
  bool reduces = false;
  int phase = 0;
  std::uint32_t first_source = 0;
  std::uint32_t source_count = 0;
};

// Each place is written once, and read only in later phases.
class Schedule {
 public:
  Schedule(Collective collective, int ranks, int root)
      : collective_(collective), ranks_(ranks), root_(root) {}

  Collective collective() const { return collective_; }
  const Meaning& meaning() const { return meaning_of(collective_); }
  int ranks() const { return ranks_; }
  int root() const { return root_; }
  int slices() const { return slices_; }
  int phases() const { return phase_ + 1; }
  bool has_output(int rank) const { return meaning().out.exists_on(rank, root_); }

  // Cuts both buffers of a sliceable collective into `count` blocks.
  void slice(int count) { slices_ = count; }
  void next_phase() { ++phase_; }

  void copy(Place to, Place from) { add(to, {&from, 1}, false); }
  void reduce(Place to, std::span<const Place> from) { add(to, from, true); }
  void hear(int rank, int from) { copy({Space::arrival, rank, 0}, {Space::arrival, from, 0}); }

  // Input block `block` of every rank, in rank order.
  std::vector<Place> all_inputs(int block) const {
    std::vector<Place> places;
    places.reserve(static_cast<std::size_t>(ranks_));
    for (int rank = 0; rank < ranks_; ++rank) places.push_back(input(rank, block));
    return places;
  }

  std::span<const Transfer> transfers() const { return transfers_; }
  std::span<const Place> sources(const Transfer& transfer) const {
    return std::span(sources_).subspan(transfer.first_source, transfer.source_count);
  }

 private:
  void add(Place to, std::span<const Place> from, bool reduces) {
    transfers_.push_back({to, reduces, phase_, static_cast<std::uint32_t>(sources_.size()),
                          static_cast<std::uint32_t>(from.size())});
    sources_.insert(sources_.end(), from.begin(), from.end());
  }

  Collective collective_;
  int ranks_;
  int root_;
  int slices_ = 1;
  int phase_ = 0;
  std::vector<Transfer> transfers_;
  std::vector<Place> sources_;
};

}  // namespace tutti::core
