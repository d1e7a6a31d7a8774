// How a move is best made depends on lengths and datatypes that only some ranks know. To ask them in each
// call would cost more than it saves, so now and then the ranks agree on what has suited the recent ones.
#pragma once

#include <algorithm>

#include "mpi/calls/call.hpp"

namespace tutti::mpi {

// MPI packs a piece while it sends the one before, which from here on outweighs Tutti's faster copy.
inline constexpr std::size_t kShortestLongBlock = 4096;

using EnvelopeHeader = std::uint64_t;

// The size of an envelope for blocks of up to so many bytes, or 0 if they are better sent without.
std::size_t envelope_for(std::size_t longest, int ranks);

// A large-count form shares that of its plain one, which other ranks may call.
inline Backing::History& history_of(const Call& call) {
  return call.backing().histories[index_of(call.routine()) / 2];
}

void agree_on_history(const Call& call, Backing::History& history);

// Collective. `longest` is among this rank's blocks.
inline void record_call(const Call& call, Backing::History& history, std::size_t longest,
                        bool needs_packing) {
  history.longest = std::max<Count>(history.longest, static_cast<Count>(longest));
  history.packed_calls += needs_packing && longest >= kShortestLongBlock ? 1 : 0;
  if (++history.calls == history.period) [[unlikely]]
    agree_on_history(call, history);
}

}  // namespace tutti::mpi
