// Chooses and caches the plans of one rank. Given equal arguments, every rank chooses alike.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "base/log.hpp"
#include "base/recent_cache.hpp"
#include "base/types.hpp"
#include "check/proved_plan.hpp"
#include "plan/geometry.hpp"
#include "select/cost_model.hpp"
#include "select/shortlist.hpp"
#include "select/tuning.hpp"

namespace tutti::core {

// Whether peers might read a call's buffers where they lie.
enum class Sharing : std::uint8_t {
  none,
  // They may be from the shareable allocator. Finding out is worth it only for long calls without a root.
  allocated,
  // The program has registered windows.
  registered,
};

// A call, but for its size.
struct Demand {
  Collective collective = Collective::barrier;
  std::uint8_t type = TUTTI_U8;
  Operator op = Operator::sum;
  bool uneven = false;
  std::uint16_t root = 0;
  Sharing sharing = Sharing::none;
  bool on_device = false;
};

// How many times larger its partial sums are.
inline int widening_of(Demand demand) {
  return meaning_of(demand.collective).reduces ? widening_of(static_cast<tutti_type>(demand.type), demand.op)
                                               : 1;
}

inline bool depends_on_order(Demand demand) {
  return meaning_of(demand.collective).reduces &&
         depends_on_order(static_cast<tutti_type>(demand.type), demand.op);
}

struct Choice {
  const Plan* plan = nullptr;
  // Null for a user's plan that needs separate buffers.
  const Plan* plan_in_place = nullptr;
  // Null for a user's plan.
  const Algorithm* algorithm = nullptr;
  Geometry geometry;
  // Names the algorithm and the route in a call's digest.
  std::uint32_t tag = 0;
  // Between cores that share no cache, staging is quicker.
  bool needs_near_peers = false;
};

// What decided the choice.
enum class Authority : std::uint8_t { cost_model, tuning_table, setting, adopted_plan };

struct Selection {
  // Works on any memory.
  Choice staged;
  // Better if every rank's buffers are shareable; without a plan where staging wins.
  Choice mapped;
  Choice mapped_in_place;
  Authority authority = Authority::cost_model;
};

class Selector {
 public:
  // The topology must outlive this. With TUTTI_NO_RANK it only chooses, and its built-in plans have no steps.
  Selector(const Topology& topology, int rank, Preferences preferences, Reproducible reproducible, Log log)
      : topology_(topology),
        device_topology_(topology.on_devices()),
        rank_(rank),
        preferences_(std::move(preferences)),
        reproducible_(reproducible),
        log_(log) {}

  // Before the first call. The table must be for this topology.
  void follow(Tuning tuning) { tuning_ = std::move(tuning); }
  // `notice` runs when the forced algorithm first gives up the fixed order of a sum.
  void on_lost_order(std::function<void(Collective)> notice) { lost_order_notice_ = std::move(notice); }
  // It comes before all else for its collective and root. Null drops all such plans.
  void adopt(std::shared_ptr<const ProvedPlan> plan);

  // Any thread may ask these two. On devices, only a plan that the user has chosen has spares.
  bool has_adopted_plans() const { return has_adopted_plans_.load(std::memory_order_acquire); }
  bool is_steered(Collective collective) const {
    return has_adopted_plans() || !preferences_[static_cast<std::size_t>(collective)].is_open();
  }

  // `bytes` is the longest block of any rank. The reference lasts until the next call.
  const Selection& select(Demand demand, std::size_t bytes) {
    const CacheKey key{std::bit_cast<std::uint64_t>(demand), bytes};
    const Selection* const known = cache_.find(key);
    return known != nullptr ? *known : cache_.insert(key, choose(demand, bytes));
  }

 private:
  // An algorithm on one route.
  struct Candidate {
    Outline outline;
    Traffic traffic;
    bool works_in_place;
    std::vector<Plan> plans;
  };
  // What narrows the choice. With neither pointer, the cost model chooses freely.
  struct Constraint {
    Authority authority;
    const Preference* preference = nullptr;
    const ProvedPlan* adopted = nullptr;
  };
  struct LoweredAlgorithm {
    ShortlistEntry listed;
    // By route. Each waits until it could be used.
    std::array<bool, kRoutes.size()> lowered{};
    std::array<std::optional<Candidate>, kRoutes.size()> candidates{};
  };
  enum class Memory : std::uint8_t { any, windows, windows_in_place };
  // A candidate for one call.
  struct Offer {
    // Whether it drops the order of the sum, whether it ignores the route that is asked for, and its time.
    std::tuple<bool, bool, double> price;
    LoweredAlgorithm* algorithm;
    Candidate* candidate;
    Geometry geometry;
  };
  // Some four thousand shapes of call.
  static constexpr std::size_t kCacheBytes = kMiB;

  Selection choose(Demand demand, std::size_t bytes);
  // In order of precedence.
  std::vector<Constraint> constraints(Demand demand, std::size_t bytes) const;
  std::vector<Offer> offers(Demand demand, std::size_t bytes, Memory memory, Constraint constraint,
                            Distance distance);
  const Offer& best_of(const std::vector<Offer>& offers, Demand demand, std::size_t bytes) const;
  Choice cheapest(Demand demand, std::size_t bytes, Memory memory, Constraint constraint,
                  Distance distance = Distance::far);
  Choice cheapest_mapped(Demand demand, std::size_t bytes, Memory memory, Constraint constraint);
  bool may_map(Demand demand, std::size_t bytes) const;
  std::vector<LoweredAlgorithm>& algorithms_for(Demand demand, Constraint constraint);
  void lower(LoweredAlgorithm& algorithm, Demand demand, std::size_t bytes) const;
  LoweredAlgorithm lower_adopted(const ProvedPlan& adopted, Demand demand) const;
  void build_plans(const ShortlistEntry& listed, Candidate& candidate) const;
  bool serves(const ProvedPlan& adopted, Demand demand);
  void log_ignored_setting(Demand demand, Constraint constraint);

  const Topology& topology_;
  Topology device_topology_;
  int rank_;
  Preferences preferences_;
  Reproducible reproducible_;
  Log log_;
  bool warned_ = false;
  std::function<void(Collective)> lost_order_notice_;
  bool warned_of_plan_ = false;
  std::optional<Tuning> tuning_;
  // By collective and root.
  std::map<std::pair<Collective, int>, std::shared_ptr<const ProvedPlan>> adopted_;
  std::atomic<bool> has_adopted_plans_{false};
  // By collective, root, widening, and the preference or plan that they come from.
  std::map<std::tuple<Collective, int, int, const void*>, std::vector<LoweredAlgorithm>> lowered_;
  RecentCache<Selection> cache_{kCacheBytes};
};

}  // namespace tutti::core
