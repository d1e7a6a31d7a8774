// Chooses and caches the plans of one rank. Given equal arguments, every rank chooses alike.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "algorithms/algorithms.hpp"
#include "base/log.hpp"
#include "base/types.hpp"
#include "plan/geometry.hpp"
#include "plan/lowering.hpp"
#include "select/preference.hpp"

namespace tutti::core {

struct Choice {
  const Plan* plan = nullptr;
  const Algorithm* algorithm = nullptr;
  Geometry geometry;
  // Names the algorithm and the route in a call's digest.
  std::uint32_t tag = 0;
};

struct Selection {
  // Works on any memory.
  Choice staged;
  // Better if every rank's buffers lie in windows; without a plan where staging wins.
  Choice mapped;
  Choice mapped_in_place;
};

class Selector {
 public:
  Selector(const Topology& topology, int rank, const Preferences& preferences, Log log)
      : topology_(topology), rank_(rank), preferences_(preferences), log_(log) {}

  // `bytes` is the longest block of any rank. The reference lasts until the next call.
  const Selection& select(Collective collective, int root, std::size_t bytes) {
    static_assert(kMaxBufferBytes < std::uint64_t{1} << 48 && kMaxRanks <= 1 << 8);
    const std::uint64_t key =
        bytes << 16 | static_cast<std::uint64_t>(root) << 8 | (static_cast<std::uint64_t>(collective) + 1);
    Remembered& entry = remembered_[mix(0, key) >> (64 - kRememberedBits)];
    if (entry.key != key) entry = {key, choose(collective, root, bytes)};
    return entry.selection;
  }

 private:
  struct Candidate {
    const Algorithm* algorithm;
    Outline outline;
    Traffic traffic;
    // By root.
    std::map<int, Plan> plans;
  };
  struct Remembered {
    std::uint64_t key = 0;
    Selection selection;
  };
  static constexpr int kRememberedBits = 7;

  Selection choose(Collective collective, int root, std::size_t bytes);
  std::vector<Candidate>& candidates(Collective collective);
  Choice adopt(Candidate& candidate, int root, const Geometry& geometry) const;

  Topology topology_;
  int rank_;
  Preferences preferences_;
  Log log_;
  std::array<std::vector<Candidate>, kMeanings.size()> candidates_;
  std::array<Remembered, std::size_t{1} << kRememberedBits> remembered_;
};

}  // namespace tutti::core
