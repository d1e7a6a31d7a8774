// Which blocks go where among all ranks, and what is summed. Nothing of flags, sockets or staging.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/cluster.hpp"
#include "plan/meaning.hpp"
#include "plan/place.hpp"

namespace tutti::core {

// A block as one rank holds it. It is made once, and read only in later phases.
using Value = std::uint32_t;

// How a value comes to be. The rank that owns `to` carries it out.
struct Transfer {
  static constexpr int kBeforeTheCall = -1;

  Place to;
  // An input that went into it, and so is as long.
  Place origin;
  bool reduces = false;
  std::int16_t phase = kBeforeTheCall;
  // How many inputs went into it.
  std::uint16_t summands = 1;
  std::uint16_t source_count = 0;
  std::uint32_t first_source = 0;
};

// Bounds the time and the memory of a proof.
inline constexpr std::size_t kMostTransfers = 64'000'000;

void require_few_steps(Collective collective, int ranks, std::size_t steps);
// Refuses at once what could not stay within kMostTransfers. A block is cut into `chunks`.
void require_checkable(Collective collective, int ranks, int chunks);

class Schedule {
 public:
  // The buffers of a sliceable collective are cut into `slices` blocks. A round moves `pieces` of each block.
  Schedule(Collective collective, int ranks, int root, int slices = 1, int pieces = 1)
      : collective_(collective), ranks_(ranks), root_(root), slices_(slices), pieces_(pieces) {}

  Collective collective() const { return collective_; }
  const Meaning& meaning() const { return meaning_of(collective_); }
  int ranks() const { return ranks_; }
  int root() const { return root_; }
  int slices() const { return slices_; }
  int pieces() const { return pieces_; }
  int phases() const { return phases_; }

  Value take(Place input);
  Value copy(int phase, int rank, Value from) { return add(phase, rank, {&from, 1}, false); }
  Value reduce(int phase, int rank, std::span<const Value> from) { return add(phase, rank, from, true); }
  // Makes a value that is no input an output of the rank that holds it.
  void deliver(Value value, Place output) { transfers_[value].to = output; }

  // Indexed by Value.
  std::span<const Transfer> transfers() const { return transfers_; }
  const Transfer& operator[](Value value) const { return transfers_[value]; }
  std::span<const Value> sources(const Transfer& transfer) const {
    return std::span(sources_).subspan(transfer.first_source, transfer.source_count);
  }
  std::size_t source_count() const { return sources_.size(); }

  // An unfinished sum, which is neither rounded nor averaged yet.
  bool is_partial(const Transfer& transfer) const {
    return meaning().reduces && transfer.to.space != Space::out && transfer.summands > 1 &&
           transfer.summands < ranks_;
  }
  // Whether every output is summed in the fixed order.
  bool keeps_order(const Cluster& cluster) const;

 private:
  Value add(int phase, int rank, std::span<const Value> from, bool reduces);

  Collective collective_;
  int ranks_;
  int root_;
  int slices_;
  int pieces_;
  int phases_ = 1;
  std::vector<Transfer> transfers_;
  std::vector<Value> sources_;
};

}  // namespace tutti::core
