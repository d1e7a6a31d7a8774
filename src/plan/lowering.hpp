// Lowers a schedule of all ranks, as users write them: it decides where each shared value lies.
#pragma once

#include <vector>

#include "plan/lowered.hpp"
#include "plan/schedule.hpp"

namespace tutti::core {

class Lowering final : public Lowered {
 public:
  // Both must outlive this.
  Lowering(const Schedule& schedule, Route route, const Topology& topology);

  static bool supports(const Schedule& schedule, Route route, const Topology& topology);

  RankSchedule part_of(int rank) const override;
  Traffic traffic(int widening) const override;

 private:
  // What the schedule does with one value.
  struct Use {
    // Among the blocks of its rank.
    std::uint32_t index = 0;
    std::uint32_t readers = 0;
    // Other ranks that read it through shared memory.
    std::uint32_t near_readers = 0;
    std::uint16_t last_near_reader = 0;
    bool staged = false;
    // Its cell is one that the same step has just read.
    bool written_back = false;
    // Another value is written back over its cell.
    bool overwritten = false;
    ByLap cell;
  };
  struct Rank {
    std::vector<Value> values;
    // Its values that other ranks read, each with the one that is made from it.
    std::vector<std::pair<Value, Value>> reads;
  };

  int holder(Value value) const { return schedule_[value].to.rank; }
  void find_readers();
  void assign_cells();
  bool write_back(Value value);
  void swap_cells();

  const Schedule& schedule_;
  std::vector<Use> uses_;
  std::vector<Rank> ranks_;
};

}  // namespace tutti::core
