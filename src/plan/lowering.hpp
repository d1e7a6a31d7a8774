// Turns a schedule into steps: it decides where each value lies, and adds the flags and the messages.
#pragma once

#include <optional>
#include <vector>

#include "plan/plan.hpp"
#include "plan/schedule.hpp"
#include "plan/topology.hpp"

namespace tutti::core {

class Lowering {
 public:
  // What the schedule does with one value.
  struct Use {
    std::uint16_t readers = 0;
    // Other ranks that read it through shared memory.
    std::uint16_t near_readers = 0;
    std::uint16_t last_near_reader = 0;
    std::int16_t last_phase = 0;
    bool sent = false;
    bool staged = false;
    // Its cell is one that the same step has just read.
    bool written_back = false;
    // Another value is written back over its cell.
    bool overwritten = false;
    // On even and odd laps.
    std::array<Place, 2> cell;
    std::optional<std::uint16_t> spare;
  };

  // Both must outlive this.
  Lowering(const Schedule& schedule, Route route, const Topology& topology);

  static bool supports(const Schedule& schedule, Route route, const Topology& topology);

  const Outline& outline() const { return outline_; }
  // The two variants exchange the same messages, so each rank picks its own.
  Plan plan_for(int rank, bool in_place) const {
    return std::move(plans_for(rank, rank + 1, in_place).front());
  }
  std::vector<Plan> plans_for(int first_rank, int end_rank, bool in_place) const;
  bool has_in_place_variant() const { return copies_inputs_; }
  // False if a rank could overwrite an input that a peer still reads through a window.
  bool works_in_place() const;

  const Schedule& schedule() const { return schedule_; }
  const Topology& topology() const { return topology_; }
  const Use& use(Value value) const { return uses_[value]; }
  std::span<const Value> inputs() const { return by_phase_.front(); }
  std::span<const Value> made_in(int phase) const { return by_phase_[phase + 1]; }
  bool is_far(Value source, const Transfer& reader) const {
    return !topology_.near(schedule_[source].to.rank, reader.to.rank);
  }
  // The spare in which a reduction receives its source number `index`.
  Place landing(const Transfer& transfer, std::size_t index) const {
    return {Space::spare, transfer.to.rank, landings_[transfer.first_source + index]};
  }
  // A block of `rank` that is as long as `origin` in every call, however uneven its counts.
  std::optional<Place> measure_of(Place origin, int rank) const;

 private:
  void find_readers();
  void assign_cells();
  bool write_back(Value value);
  void swap_cells();
  void assign_spares();

  const Schedule& schedule_;
  const Topology& topology_;
  Outline outline_;
  // In place, an all-to-all receives over the blocks that it is sending, so it sends copies.
  bool copies_inputs_;
  std::vector<std::vector<Value>> by_phase_;
  std::vector<Use> uses_;
  std::vector<std::uint16_t> landings_;
};

}  // namespace tutti::core
