// Turns a schedule into steps: it assigns staging cells and adds the flags.
#pragma once

#include <vector>

#include "plan/plan.hpp"
#include "plan/schedule.hpp"

namespace tutti::core {

// The work of one rank in one round, in blocks.
struct Work {
  // Reads and writes of the rank's own buffers.
  int local = 0;
  // Reads of lines that another core wrote last.
  int pulled = 0;
  // Writes to cells whose lines another core holds.
  int pushed = 0;
  // Writes to cells whose lines this core has read last.
  int reclaimed = 0;
  // Blocks of this rank's buffers that peers read where they lie.
  int exposed = 0;
};

struct Traffic {
  // The longest chain of flags.
  int hops = 0;
  std::vector<Work> by_rank;
};

class Lowering {
 public:
  Lowering(Schedule schedule, Route route);

  // A flag's payload holds one phase. The other routes need data to move.
  static bool supports(const Schedule& schedule, Route route);

  const Outline& outline() const { return outline_; }
  Plan plan_for(int rank) const;
  Traffic traffic() const;

 private:
  // What the schedule does with one place.
  struct Use {
    int written_in_phase = -1;
    int remote_readers = 0;
    int last_reader = 0;
    bool staged = false;
    // Its cell is one that the same step has just read.
    bool written_back = false;
    // Another place is written back over its cell.
    bool overwritten = false;
    // On even and odd laps.
    std::array<Place, 2> cell;
  };
  class Writer;

  std::size_t index_of(Place place) const;
  Use& use(Place place) { return uses_[index_of(place)]; }
  const Use& use(Place place) const { return uses_[index_of(place)]; }

  void find_readers();
  void assign_cells();
  bool write_back(const Transfer& transfer);
  void swap_cells();

  Schedule schedule_;
  Outline outline_;
  std::vector<Use> uses_;
  std::vector<Place> shared_inputs_;
};

}  // namespace tutti::core
