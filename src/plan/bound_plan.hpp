// One round of a plan with its lengths and offsets worked out. It has the plan's steps, in the plan's order.
#pragma once

#include <vector>

#include "plan/cursor.hpp"

namespace tutti::core {

// The addresses that offsets count from. They change from call to call, or from round to round.
inline constexpr std::uint32_t kInputBase = 0;
inline constexpr std::uint32_t kOutputBase = 1;
// The round's slot of the host's first rank.
inline constexpr std::uint32_t kSlotBase = 2;
inline constexpr std::uint32_t kSpareBase = 3;
// A peer's input and output. Of a per-rank input, it is the block that is meant for this rank.
constexpr std::uint32_t peer_base(int rank, Space space) {
  return kSpareBase + 1 + 2 * rank + (space == Space::in ? 0 : 1);
}

// How a destination is best written.
enum class Store : std::uint8_t {
  cached,
  // The source is in no cache.
  from_memory,
  streaming,
  // Streaming while the readers are far from this rank, and otherwise cached.
  for_far_readers,
  // Cached, and then handed to the shared cache.
  demoted,
};
inline constexpr std::size_t kStores = static_cast<std::size_t>(Store::demoted) + 1;

struct BoundOperand {
  std::size_t offset;
  std::uint32_t base;
  Store store;
};

// How a step is carried out. Most actions have one way, and a few short steps a quicker one.
enum class Way : std::uint8_t {
  acquire,
  // To one destination.
  short_copy,
  post,
  wait,
  // The whole sum of two sources, to one destination.
  short_sum,
  release,
  // The rest are off the path of the shortest calls.
  copy,
  reduce,
  // A copy or a reduction of no bytes.
  skip,
  network,
};

struct BoundStep : Step {
  Way way;
  // Of each operand of a copy or a message. For a reduction, the bytes of its elements.
  std::size_t bytes;
  // The destinations, then the sources.
  const BoundOperand* operands;
  // From this rank's flag to the one that a wait reads.
  std::ptrdiff_t flag_distance;
};

// What binding needs to know of a rank's memory.
struct RankLayout {
  int rank;
  const Cluster& cluster;
  // From one rank's slot to the same slot of the next on its host.
  std::size_t region_bytes;
  // Cells up to this length are demoted.
  std::size_t demoted_bytes = 0;
};

class BoundPlan {
 public:
  BoundPlan() = default;
  BoundPlan(BoundPlan&&) = default;
  BoundPlan& operator=(BoundPlan&&) = default;
  ~BoundPlan() = default;

  // It keeps its storage, so binding again allocates nothing.
  void bind(const Cursor& cursor, int lap, const RankLayout& layout);
  std::span<const BoundStep> steps() const { return steps_; }
  std::size_t heap_bytes() const {
    return steps_.size() * sizeof(BoundStep) + operands_.size() * sizeof(BoundOperand);
  }

 private:
  std::vector<BoundStep> steps_;
  std::vector<BoundOperand> operands_;
};

}  // namespace tutti::core
