// A program for all ranks, as data that both the model and the real ranks read.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "arithmetic.hpp"

namespace differential {

enum class Kind : std::uint8_t {
  all_reduce,
  reduce,
  reduce_scatter,
  reduce_scatter_v,
  broadcast,
  all_gather,
  all_gather_v,
  gather,
  gather_v,
  scatter,
  scatter_v,
  all_to_all,
  all_to_all_v,
  all_to_all_matrix,
  barrier,
  send,
  recv,
  put,
  get,
  put_signal,
  signal,
  wait_signal,
  // The program writes new values: in a callback, if it is on a stream.
  fill,
  destroy,
};

constexpr bool reduces(Kind kind) { return kind <= Kind::reduce_scatter_v; }
constexpr bool is_collective(Kind kind) { return kind <= Kind::barrier; }

// A rank's memory is cut into slots, and each buffer lies within one. The upper ones are its window.
inline constexpr int kSlots = 10;
inline constexpr int kFirstWindowSlot = 6;
// The first ones are ordered.
inline constexpr int kStreams = 5;
inline constexpr int kOrderedStreams = 3;
inline constexpr int kBlocking = -1;

// Counts and offsets are in elements, and those of a collective have an entry for each peer.
struct Buffer {
  // In bytes, from the start of the rank's memory. Empty for NULL.
  std::optional<std::size_t> start{};
  std::vector<std::size_t> counts{};
  std::vector<std::size_t> offsets{};
  bool is_packed = false;
};

// What one rank does.
struct Call {
  Kind kind;
  int comm = 0;
  // In the world.
  int rank = 0;
  tutti_type type = TUTTI_U8;
  Buffer in{};
  Buffer out{};
  std::size_t count = 0;
  tutti_op op = TUTTI_SUM;
  std::optional<Bits> factor{};
  // Or the root, in the communicator.
  int peer = 0;
  bool from_any_source = false;
  // Or the signal, or the seed of a fill.
  int tag = 0;
  // In bytes, from the start of the peer's memory.
  std::size_t remote_start = 0;
  std::vector<std::size_t> matrix{};

  // A bit for each slot. Higher bits stand for the leave to use a peer's window.
  unsigned reads = 0;
  unsigned writes = 0;
  int stream = kBlocking;
  // A callback holds up its stream for so long first.
  int delay_microseconds = 0;
  bool joins_group = false;
  // How it waits for earlier calls that use its slots: with events, or else on the host.
  bool uses_events = false;
};

// A collective's calls in rank order, a send with its receive, or else one call.
using Step = std::vector<Call>;

// It begins with new values in all memory, and ends when each rank has waited for its streams.
struct Round {
  tutti_type type;
  std::vector<Step> steps;
};

struct Program {
  int ranks() const { return static_cast<int>(hosts.size()); }
  std::size_t memory_bytes() const { return kSlots * slot_bytes; }
  void fill_memory(std::span<std::byte> memory, std::size_t round, int rank) const;

  std::uint64_t seed = 0;
  // By world rank.
  std::vector<int> hosts;
  bool forces_tcp = false;
  std::size_t slot_bytes = 0;
  // The world ranks in each communicator. The first is the world.
  std::vector<std::vector<int>> comms;
  std::vector<Round> rounds;
};

Program generate(std::uint64_t seed);

std::string describe(const Program& program);
std::string describe(const Call& call);

}  // namespace differential
