// What single steps cost in a simulation, given who holds each cell and how busy the links are.
#pragma once

#include "select/simulator.hpp"

namespace tutti::core {

class StepCosts {
 public:
  struct Passage {
    double sent;
    double arrived;
  };

  // The call and the model must outlive this.
  StepCosts(const SimulatedCall& call, const MachineModel& model, const Links& links);

  // Before a rank's first step.
  double entry() const;
  double flag() const { return near_.latency; }
  double context_switch() const { return model_.context_switch; }
  double move(int rank, const Step& step, int lap, std::size_t bytes);
  // What the sender spends on it, and the receiver again.
  double end_of_message(int from, int to, std::size_t bytes) const;
  Passage transmit(int from, int to, std::size_t bytes, double now);

 private:
  const LinkModel& link_between(int from, int to) const;
  double pull_byte(int reader, int writer) const;
  std::int16_t& holder_of(Place cell);
  // Makes `rank` the holder, and says whether it was not.
  bool takes_over(Place cell, int rank);

  const SimulatedCall& call_;
  const MachineModel& model_;
  const Outline& outline_;
  const Cluster& cluster_;
  LinkModel near_;
  LinkModel within_host_;
  LinkModel between_hosts_;
  LinkModel between_pods_;
  // Of the caller's own buffers, which may lie outside the caches.
  double buffer_byte_;
  // The rank whose core touched each cell last.
  std::vector<std::int16_t> holders_;
  // When each link is free again: out of each host or pod, and then into each.
  std::vector<double> host_links_;
  std::vector<double> pod_links_;
};

}  // namespace tutti::core
