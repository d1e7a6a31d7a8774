// An algorithm on one route: it is known where every shared block lies, and each rank can write its steps.
#pragma once

#include <optional>

#include "plan/rank_schedule.hpp"
#include "plan/traffic.hpp"

namespace tutti::core {

// Whether any algorithm could.
inline bool could_take(Route route, const Meaning& meaning, const Topology& topology) {
  if (!meaning.moves_data()) return route == Route::line;
  return route == Route::staged ||
         (!topology.networked() && (route != Route::short_slot || meaning.rooted()));
}

// A block of `rank` that is as long as `origin` in every call, however uneven its counts.
std::optional<Place> measure_of(const Outline& outline, Place origin, int rank);

class Lowered {
 public:
  Lowered(const Lowered&) = delete;
  Lowered& operator=(const Lowered&) = delete;
  virtual ~Lowered() = default;

  const Outline& outline() const { return outline_; }
  const Meaning& meaning() const { return meaning_of(outline_.collective); }
  const Topology& topology() const { return topology_; }
  // False if a rank could overwrite an input that a peer still reads through a window.
  bool works_in_place() const { return works_in_place_; }

  virtual RankSchedule part_of(int rank) const = 0;
  // A partial sum counts as `widening` pieces.
  virtual Traffic traffic(int widening) const = 0;

  // The rank's plan, and after it another if it runs other steps in place. The two exchange the same
  // messages, so each rank picks its own.
  std::vector<Plan> plans_for(int rank) const;

 protected:
  // The topology must outlive this.
  Lowered(const Outline& outline, const Topology& topology) : outline_(outline), topology_(topology) {}

  // Once it is known who hears whom.
  void choose_pool() {
    if (outline_.route == Route::short_slot) outline_.pool = Pool::short_slot;
    if (!is_for_short_blocks(outline_.route))
      outline_.pool = outline_.everyone_hears_everyone ? Pool::exchange : Pool::deep;
  }

  Outline outline_;
  bool works_in_place_ = true;

 private:
  const Topology& topology_;
};

}  // namespace tutti::core
