// Chooses and caches the plans of one rank. Given equal arguments, every rank chooses alike.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "base/log.hpp"
#include "base/types.hpp"
#include "plan/geometry.hpp"
#include "select/shortlist.hpp"
#include "select/traffic.hpp"

namespace tutti::core {

// A call, but for its size.
struct Demand {
  Collective collective = Collective::barrier;
  std::uint8_t type = TUTTI_U8;
  Operator op = Operator::sum;
  bool uneven = false;
  std::uint16_t root = 0;
  bool has_windows = false;
  bool unused = false;
};

struct Choice {
  const Plan* plan = nullptr;
  const Plan* plan_in_place = nullptr;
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
  // The topology must outlive this.
  Selector(const Topology& topology, int rank, Preferences preferences, Reproducible reproducible, Log log)
      : topology_(topology),
        rank_(rank),
        preferences_(std::move(preferences)),
        reproducible_(reproducible),
        log_(log) {}

  // `bytes` is the longest block of any rank. The reference lasts until the next call.
  const Selection& select(Demand demand, std::size_t bytes) {
    const auto key = std::bit_cast<std::uint64_t>(demand);
    Remembered& entry = remembered_[mix(key << 7, bytes) >> (64 - kRememberedBits)];
    if (entry.demand != key || entry.bytes != bytes) entry = {key, bytes, choose(demand, bytes)};
    return entry.selection;
  }

 private:
  // An algorithm on one route.
  struct Candidate {
    Outline outline;
    Traffic traffic;
    bool works_in_place;
    std::vector<Plan> plans;
  };
  struct Entrant {
    Contender contender;
    // By route. Lowering takes milliseconds with hundreds of ranks, so it waits until a route could be used.
    std::array<bool, kRoutes.size()> lowered{};
    std::array<std::optional<Candidate>, kRoutes.size()> candidates{};
  };
  struct Remembered {
    std::uint64_t demand = 0;
    std::size_t bytes = SIZE_MAX;
    Selection selection;
  };
  enum class Memory : std::uint8_t { any, windows, windows_in_place };
  static constexpr int kRememberedBits = 7;

  Selection choose(Demand demand, std::size_t bytes);
  Choice cheapest(Demand demand, std::size_t bytes, Memory memory, bool obeying);
  std::vector<Entrant>& entrants(Demand demand, bool obeying);
  void lower(Entrant& entrant, Demand demand, std::size_t bytes) const;
  void build_plans(const Algorithm& algorithm, Candidate& candidate) const;
  void explain_disobedience(Demand demand);

  const Topology& topology_;
  int rank_;
  Preferences preferences_;
  Reproducible reproducible_;
  Log log_;
  bool warned_ = false;
  // By collective, root, widening, and whether they obey the preference.
  std::map<std::tuple<Collective, int, int, bool>, std::vector<Entrant>> entrants_;
  std::array<Remembered, std::size_t{1} << kRememberedBits> remembered_;
};

}  // namespace tutti::core
